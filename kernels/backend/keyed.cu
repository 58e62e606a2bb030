// Counts and sums by key. CuPy's `bincount` takes seconds to compile, and sums in the order of arrival.
#include "primitives/team.h"

// `counts` starts as zeros. The host must have only one task, as its team adds without atomics.
KERNEL(count_keys, const i64* keys, i64 n_items, u64 n_keys, i64* counts) {
  for (i64 task : team.tasks())
    for (i64 item : team.range(team.share(task, n_items)))
      if (u64(keys[item]) < n_keys) team.add(&counts[keys[item]], 1LL);
}

// A task is a row of `width` items, and `sums` starts as zeros. Each key's terms are added in the row's order:
// on a GPU a lane reads the whole row for its key.
KERNEL(sum_rows_by_key, const i64* keys, const f64* values, i64 width, i64 n_keys, f64* sums) {
  for (i64 row : team.tasks()) {
    const Span items = {row * width, (row + 1) * width};
    for (i64 item = items.begin; ONE_LANE && item < items.end; ++item)
      if (u64(keys[item]) < u64(n_keys)) sums[row * n_keys + keys[item]] += values[item];
    for (i64 key : team.range(ONE_LANE ? 0 : n_keys)) {
      f64 sum = 0;
      for (i64 item = items.begin; item < items.end; ++item) sum += keys[item] == key ? values[item] : 0;
      sums[row * n_keys + key] = sum;
    }
  }
}

// Bookkeeping for ragged batches: flat arrays cut into segments by offsets.
#include "primitives/random.h"

// The segment of each item.
KERNEL(label_segments, const i64* offsets, i64 n_segments, i32* segments) {
  for (i64 task : team.tasks()) {
    const Span items = team.share(task, offsets[n_segments]);
    i64 owner = segment_of(offsets, n_segments, items.begin);
    for (i64 item : team.range(items)) {
      while (offsets[owner + 1] <= item) ++owner;
      segments[item] = owner;
    }
  }
}

// Joins the used part of each fixed-width row.
KERNEL(pack_rows, const i32* padded, i64 width, const i64* offsets, i32* packed) {
  for (i64 row : team.tasks())
    for (i64 item : team.range(segment(offsets, row))) packed[item] = padded[row * width + item - offsets[row]];
}

// A number in [0, 1) for each item, keyed by its replicate and its node.
KERNEL(keyed_uniforms, const i64* offsets, const i32* nodes, u64 seed, i64 first_replicate, f64* uniforms) {
  for (i64 replicate : team.tasks()) {
    const Stream stream(seed, first_replicate + replicate);
    for (i64 item : team.range(segment(offsets, replicate))) uniforms[item] = stream.uniform(nodes[item]);
  }
}

// The sum of each column over each segment. A squad takes each sum, so its rounding does not follow the batch.
KERNEL(sum_segments, const i64* offsets, i64 n_segments, const f64* values, i64 width, f64* sums) {
  for (i64 task : team.tasks())
    for (i64 cell : team.by_squad(team.share(task, n_segments * width))) {
      f64 sum = 0;
      for (i64 item : Squad::range(segment(offsets, cell / width))) sum += values[item * width + cell % width];
      sum = Squad::sum(sum);
      if (Squad::leader()) sums[cell] = sum;
    }
}

// Feature rows: gathered for a fold, and completed from the training fold.
#include "primitives/team.h"

// Row i is the covariates of nodes[i], then the network features at positions[i] % period.
KERNEL(gather_rows, const i32* nodes, i64 n_rows, const f64* covariates, i64 n_covariates, const i64* positions,
       i64 period, const f64* network, i64 n_network, f64* rows) {
  constexpr i64 LOOK_AHEAD = 48;
  const i64 width = n_covariates + n_network;
  for (i64 task : team.tasks())
    for (i64 row : team.range(team.share(task, n_rows))) {
      const f64* coming = covariates + nodes[smaller(row + LOOK_AHEAD, n_rows - 1)] * n_covariates;
      prefetch(coming);
      prefetch(coming + larger(n_covariates - 1, 0LL));
      const f64* own = covariates + nodes[row] * n_covariates;
      const i64 position = n_network ? positions[row] : 0;
      const f64* local = network + (position < period ? position : position % period) * n_network;
      for (i64 column = 0; column < width; ++column)
        rows[row * width + column] = column < n_covariates ? own[column] : local[column - n_covariates];
    }
}

// The mean of each column in each segment, skipping NaN; 0 where nothing is left.
KERNEL(column_means, const i64* offsets, const f64* rows, i64 width, f64* means) {
  for (i64 task : team.tasks()) {
    const Span span = segment(offsets, task / width);
    f64 sum = 0;
    i64 count = 0;
    for (i64 row : team.range(span)) {
      const f64 value = rows[row * width + task % width];
      sum += value == value ? value : 0;
      count += value == value;
    }
    sum = team.sum(sum);
    count = team.sum(count);
    if (team.leader()) means[task] = count ? sum / count : 0;
  }
}

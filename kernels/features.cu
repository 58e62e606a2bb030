// Feature rows: gathered for a fold, and completed from the training fold.
#include "team.h"

// Row i is the covariates of nodes[i], then the network features at positions[i] % period.
KERNEL(gather_rows, const i32* nodes, i64 n_rows, const f64* covariates, i64 n_covariates, const i64* positions,
       i64 period, const f64* network, i64 n_network, f64* rows) {
  const i64 width = n_covariates + n_network;
  for (i64 task : team.tasks())
    for (i64 row : team.range(team.share(task, n_rows))) {
      const f64* own = covariates + nodes[row] * n_covariates;
      for (i64 column = 0; column < n_covariates; ++column) rows[row * width + column] = own[column];
      if (!n_network) continue;
      const f64* local = network + positions[row] % period * n_network;
      for (i64 column = 0; column < n_network; ++column) rows[row * width + n_covariates + column] = local[column];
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

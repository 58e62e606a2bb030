// What fills the gaps in a fold's feature rows.
#include "primitives/team.h"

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

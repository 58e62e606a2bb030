// From a band and its thresholds to the limits of intervals.
#include "primitives/team.h"

// `thresholds`, `lower` and `upper` have a column for each level. Null `spreads` are 1.
// CQR's thresholds can be negative; an interval that they would empty shrinks to a point.
KERNEL(widen, const f64* lows, const f64* highs, const f64* spreads, const f64* thresholds, i64 n_rows, i64 n_levels,
       f64 slack, f64* lower, f64* upper) {
  for (i64 task : team.tasks())
    for (i64 row : team.range(team.share(task, n_rows))) {
      const f64 low = lows[row], high = highs[row], middle = (low + high) / 2;
      for (i64 item = row * n_levels; item < (row + 1) * n_levels; ++item) {
        f64 margin = thresholds[item] * (spreads ? spreads[row] : 1);
        margin += slack * (fabs(margin) + larger(fabs(low), fabs(high)));
        lower[item] = middle < low - margin ? middle : low - margin;
        upper[item] = middle > high + margin ? middle : high + margin;
      }
    }
}

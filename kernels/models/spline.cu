// A basis in which a natural cubic smoothing spline is a ridge regression.
//
// A natural spline is a line plus one bend for each inner knot, where a bend's second derivative is
// the hat function at that knot. Its roughness, the integral of f''^2, is g'Rg for the bends'
// coefficients g and a tridiagonal R (Green and Silverman, 1994). Multiplying the bends by the
// inverse of R's Cholesky factor makes the roughness a plain sum of squared coefficients.
//
// Each segment and feature has `n_bends` bends. Those that it has no knots for are all zero.
#include "primitives/sort.h"

constexpr i64 KNOT_SAMPLES = 512, FEWEST_KNOTS = 5;

struct Bend {
  f64 knot;
  f64 per_unit;          // from the feature to distance along the bend, which may run backwards
  f64 rise, fall;        // the hat's widths before and after the knot
  f64 carried, divisor;  // this row of the Cholesky factor

  DEVICE f64 operator()(f64 feature) const {
    const f64 past = (feature - knot) * per_unit;
    if (past <= 0) return cube(larger(past + rise, 0.0)) / (6 * rise);
    return (rise + fall) / 2 * (past - (fall - rise) / 3) + cube(larger(fall - past, 0.0)) / (6 * fall);
  }
  DEVICE static f64 cube(f64 value) { return value * value * value; }
};
constexpr int BEND_FIELDS = 6;
static_assert(sizeof(Bend) == 8 * BEND_FIELDS);

// Knots are evenly spaced among the distinct values. The unit of distance is their interquartile
// range, so that one penalty suits every feature.
DEVICE void shape_bends(const f64* distinct, i64 n_distinct, i64 n_knots, Bend* bends) {
  const auto knot = [&](i64 k) { return distinct[k * (n_distinct - 1) / (n_knots - 1)]; };
  const f64 unit = knot(n_knots - 1 - n_knots / 4) - knot(n_knots / 4), middle = knot(0) / 2 + knot(n_knots - 1) / 2;
  for (i64 k = 1; k < n_knots - 1; ++k) {
    const f64 before = (knot(k) - knot(k - 1)) / unit, after = (knot(k + 1) - knot(k)) / unit;
    const f64 carried = k > 1 ? before / 6 / bends[k - 2].divisor : 0;
    const f64 divisor = sqrt((before + after) / 3 - carried * carried);
    // A bend is zero on its longer side. The other way round, it would be nearly collinear with the line.
    bends[k - 1] = knot(k) < middle ? Bend{knot(k), -1 / unit, after, before, carried, divisor}
                                    : Bend{knot(k), 1 / unit, before, after, carried, divisor};
  }
}

// One task for each segment and feature. `bends` starts as zeros.
KERNEL(place_knots, const i64* offsets, const f64* rows, i64 n_features, i64 n_bends, f64* bends, u8* is_curved) {
  SCRATCH(f64 *values = fast.take<f64>(KNOT_SAMPLES), *spare = fast.take<f64>(KNOT_SAMPLES));
  for (i64 task : team.tasks()) {
    const Span span = segment(offsets, task / n_features);
    const i64 n = smaller(span.size(), KNOT_SAMPLES);
    for (i64 i : team.range(n))
      values[i] = rows[(span.begin + i * (span.size() - 1) / larger(n - 1, 1LL)) * n_features + task % n_features];
    const f64* sorted = merge_sort(team, values, spare, n);
    f64* distinct = sorted == values ? spare : values;
    const i64 n_distinct = team.compact(
        n, [&](i64 i) { return i == 0 || sorted[i - 1] < sorted[i]; },
        [&](i64 i, i64 at) { distinct[at] = sorted[i]; });
    if (!team.leader()) continue;
    is_curved[task] = n_distinct >= FEWEST_KNOTS;
    if (is_curved[task])
      shape_bends(distinct, n_distinct, smaller(n_distinct, n_bends + 2), (Bend*)bends + task * n_bends);
  }
}

// Each row of `basis` is the features, then the bends of each feature listed in `curved`.
KERNEL(expand, const i64* offsets, i64 n_segments, const f64* rows, i64 n_features, const i64* curved, i64 n_curved,
       i64 n_bends, const f64* bends, f64* basis) {
  for (i64 task : team.tasks()) {
    const Span share = team.share(task, offsets[n_segments]);
    i64 owner = segment_of(offsets, n_segments, share.begin);
    for (i64 row : team.range(share)) {
      while (offsets[owner + 1] <= row) ++owner;
      const f64* features = rows + row * n_features;
      f64* expanded = basis + row * (n_features + n_curved * n_bends);
      for (i64 j = 0; j < n_features; ++j) *expanded++ = features[j];
      for (i64 j = 0; j < n_curved; ++j) {
        const Bend* bend = (const Bend*)bends + (owner * n_features + curved[j]) * n_bends;
        f64 value = 0;
        for (i64 k = 0; k < n_bends; ++k, ++bend) {
          value = bend->divisor > 0 ? ((*bend)(features[curved[j]]) - bend->carried * value) / bend->divisor : 0;
          *expanded++ = value;
        }
      }
    }
  }
}

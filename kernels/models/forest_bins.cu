// Cuts each feature of each replicate into at most 256 bins.
//
// A feature with at most 256 values gets a bin for each. Otherwise every gap between neighbouring
// values claims a part of an edge, at most a whole one, and an edge falls wherever the running
// total passes a whole number. Claims are larger towards both ends, as in the t-digest (Dunning and
// Ertl, 2019), and across wide gaps, so the few hubs of a skewed feature stay apart.
//
// A replicate's edges and bins are stored feature by feature.
#include "models/forest.h"
#include "primitives/radix.h"
#include "primitives/select.h"

constexpr i64 WHOLE_EDGE = 1LL << 30;
constexpr int SCALING_ROUNDS = 4;

DEVICE void sort_values(f64* values, f64* spare, i64 n, i64* counts) {
  constexpr int PASSES = (64 + RADIX_BITS - 1) / RADIX_BITS;
  static_assert(PASSES % 2 == 0, "the last pass writes to `values`");
  for (int pass = 0; pass < PASSES; ++pass) {
    const f64* from = pass % 2 ? spare : values;
    f64* to = pass % 2 ? values : spare;
    radix_pass(
        n, [&](i64 i) { return u32(ordered_key(from[i]) >> pass * RADIX_BITS) % RADIX_BINS; },
        [&](i64 i, i64 place) { to[place] = from[i]; }, counts);
  }
}

// The gaps between the distinct values of a sorted column. Gap g has ranks[g] rows below it.
struct Gaps {
  const f64* sorted;
  const i32* ranks;
  i64 count, n_rows;

  DEVICE f64 middle(i64 gap) const {
    const f64 below = sorted[ranks[gap] - 1], above = sorted[ranks[gap]], half_way = below / 2 + above / 2;
    return half_way < above ? half_way : below;
  }

  // Summed over the gaps, the first term is about 2.8 and the second is 1.
  DEVICE f64 importance(i64 gap) const {
    const i64 rank = ranks[gap];
    const i64 rows_beside = (gap + 1 < count ? ranks[gap + 1] : n_rows) - (gap ? ranks[gap - 1] : 0);
    const f64 by_rank = f64(rows_beside) / sqrt(f64(4 * n_rows * smaller(rank, n_rows - rank)));
    return by_rank + (sorted[rank] / 2 - sorted[rank - 1] / 2) / (sorted[n_rows - 1] / 2 - sorted[0] / 2);
  }
};

DEVICE i64 claim(f64 importance, f64 scale) { return i64(smaller(f64(WHOLE_EDGE), importance * scale)); }

// The scale at which the claims add up to nearly all the edges: Newton's method, from below.
DEVICE f64 claim_scale(const f64* importances, i64 n_gaps) {
  if (n_gaps < MAX_BINS) return infinity();
  f64 scale = WHOLE_EDGE;
  for (int round = 0; round < SCALING_ROUNDS; ++round) {
    i64 whole = 0, partial = 0;
    for (i64 gap : Team::range(n_gaps)) {
      const i64 part = claim(importances[gap], scale);
      whole += part & WHOLE_EDGE;
      partial += part & (WHOLE_EDGE - 1);
    }
    whole = Team::sum(whole);
    partial = Team::sum(partial);
    scale *= f64(larger((MAX_BINS - 1) * WHOLE_EDGE - whole, 1LL)) / f64(larger(partial, 1LL));
  }
  return scale;
}

// One task for each replicate and feature. `edges` arrives filled with +infinity.
KERNEL(bin_features, const i64* offsets, const f64* features, i64 n_features, i64 max_rows,
       const i64* edge_offsets, f64* edges, i32* n_bins, u8* bins) {
  SCRATCH(i64* counts = take_radix_bins(fast); i32* ranks = slow.take<i32>(max_rows);
          f64 *sorted = slow.take<f64>(max_rows), *importances = slow.take<f64>(max_rows));
  for (i64 task : team.tasks()) {
    const i64 replicate = task / n_features, feature = task % n_features;
    const Span rows = segment(offsets, replicate);
    const i64 n = rows.size();
    const auto value = [&](i64 row) { return features[(rows.begin + row) * n_features + feature]; };
    for (i64 row : team.range(n)) sorted[row] = value(row);
    team.sync();
    sort_values(sorted, importances, n, counts);

    const i64 n_gaps = team.compact(
        n - 1, [&](i64 i) { return sorted[i] < sorted[i + 1]; }, [&](i64 i, i64 gap) { ranks[gap] = i + 1; });
    const Gaps gaps{sorted, ranks, n_gaps, n};
    for (i64 gap : team.range(n_gaps)) importances[gap] = gaps.importance(gap);
    const f64 scale = claim_scale(importances, n_gaps);

    const Edges own(edges, edge_offsets, replicate, n_features, feature);
    f64* placed = edges + (own.values - edges);
    const i64 claimed = team.prefix_sums<i64>(
        n_gaps, [&](i64 gap) { return claim(importances[gap], scale); },
        [&](i64 gap, i64 before) {
          const i64 edge = before / WHOLE_EDGE, next = (before + claim(importances[gap], scale)) / WHOLE_EDGE;
          if (edge < next && next < MAX_BINS) placed[edge] = gaps.middle(gap);
        });
    if (team.leader()) n_bins[task] = smaller<i64>(claimed / WHOLE_EDGE + 1, MAX_BINS);
    const i64 first = rows.begin * n_features;
    own.bin_all(features + first + feature, n_features, n, bins + first + feature * n);
  }
}

// Scores of class labels, and the tallies that a study keeps of each replicate.
#include "primitives/team.h"

// Adaptive prediction sets (Romano, Sesia and Candès, 2020): a class scores the probability of the
// likelier classes plus a random part of its own.
KERNEL(adaptive_scores, const f64* probabilities, const f64* uniforms, i64 n_rows, i64 n_classes, f64* scores) {
  for (i64 task : team.tasks())
    for (i64 item : team.range(team.share(task, n_rows * n_classes))) {
      const i64 row = item / n_classes;
      const f64 own = probabilities[item];
      f64 score = uniforms[row] * own;
      for (i64 other = row * n_classes; other < (row + 1) * n_classes; ++other)
        score += probabilities[other] > own ? probabilities[other] : 0;
      scores[item] = score;
    }
}

// For each replicate and band: tests, covered tests, infinite widths, and the sum of the finite widths.
KERNEL(tally_bands, const i64* offsets, const i32* bands, i64 n_bands, const u8* covered, const f64* widths,
       f64* tallies) {
  for (i64 replicate : team.tasks())
    for (i64 band : team.by_squad({0, n_bands})) {
      i64 tests = 0, hits = 0, infinite = 0;
      f64 total = 0;
      for (i64 i : Squad::range(segment(offsets, replicate))) {
        const bool inside = bands[i] == band, finite = widths[i] < infinity();
        tests += inside;
        hits += inside & covered[i];
        infinite += inside & !finite;
        total += inside & finite ? widths[i] : 0;
      }
      const f64 sums[] = {f64(Squad::sum(tests)), f64(Squad::sum(hits)), f64(Squad::sum(infinite)), Squad::sum(total)};
      if (Squad::leader())
        for (int field = 0; field < 4; ++field) tallies[4 * (replicate * n_bands + band) + field] = sums[field];
    }
}

// The tallies that a study keeps of each replicate.
#include "primitives/team.h"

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

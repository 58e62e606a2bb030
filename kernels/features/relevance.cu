// How clearly each of many columns varies with some targets.
#include "primitives/team.h"

constexpr i64 COLUMNS_PER_TASK = 256;

// For each segment, target t and centred column x, adds the sum of x·t to `sums` and that of (x·t)² to `squares`.
// A gap counts as the centre.
KERNEL(add_products, const i64* offsets, const f64* rows, i64 width, const f64* centres, const f64* targets,
       i64 n_targets, f64* sums, f64* squares) {
  const i64 n_bands = divide_up(width, COLUMNS_PER_TASK);
  for (i64 task : team.tasks()) {
    const i64 fit = task / n_bands, owner = fit / n_targets, first = task % n_bands * COLUMNS_PER_TASK;
    for (i64 row = offsets[owner]; row < offsets[owner + 1]; ++row) {
      const f64 target = targets[row * n_targets + fit % n_targets];
      for (i64 j : team.range(first, smaller(first + COLUMNS_PER_TASK, width))) {
        const f64 product = (rows[row * width + j] - centres[owner * width + j]) * target;
        const f64 known = product == product ? product : 0;
        sums[fit * width + j] += known, squares[fit * width + j] += known * known;
      }
    }
  }
}

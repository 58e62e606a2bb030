// Box and Cox's power of 1 + y / unit, mirrored below zero, and its inverse. The power is 1 (y itself), 1/2 or 0.
// Past `top` the logarithm goes on as its tangent.
#include "primitives/team.h"

constexpr int LARGEST_EXPONENT = 709, LONGEST_TANGENT = 600;

// log(1 + size / unit), where the ratio itself may overflow.
DEVICE f64 log_ratio(f64 size, f64 unit) {
  return size / unit < infinity() ? log1p(size / unit) : log(size) - log(unit);
}

DEVICE f64 bent(f64 size, f64 power, f64 unit, f64 top) {
  const f64 logs = log_ratio(size, unit);
  if (power > 0) return 2 * expm1(logs / 2);
  return logs > top ? top + expm1(smaller<f64>(logs - top, LONGEST_TANGENT)) : logs;
}

DEVICE f64 unbent(f64 size, f64 power, f64 unit, f64 top) {
  f64 logs = power > 0 ? 2 * log1p(size / 2) : size;
  if (power == 0 && size > top) {
    const f64 beyond = log1p(size - top);
    logs = beyond < LONGEST_TANGENT - 1 ? top + beyond : infinity();
  }
  return logs > LARGEST_EXPONENT ? infinity() : unit * expm1(logs);
}

// `values` and `mapped` have `width` columns. The three parameters have an entry for each row, or with a `stride` of 0
// one for all.
KERNEL(map_powers, const f64* values, i64 n_rows, i64 width, const f64* powers, const f64* units, const f64* tops,
       i64 stride, i64 backward, f64* mapped) {
  for (i64 task : team.tasks())
    for (i64 row : team.range(team.share(task, n_rows))) {
      const f64 power = powers[row * stride], unit = units[row * stride], top = tops[row * stride];
      for (i64 item = row * width; item < (row + 1) * width; ++item) {
        const f64 value = values[item], size = fabs(value);
        if (power == 1) mapped[item] = value;
        else mapped[item] = copysign(backward ? unbent(size, power, unit, top) : bent(size, power, unit, top), value);
      }
    }
}

// The leading eigenpairs of a small dense symmetric matrix, by one team.
//
// Householder reduction to a tridiagonal matrix, bisection on Sturm counts, then inverse iteration
// (Golub and Van Loan, Matrix Computations, chapter 8). Inverse iteration keeps the direction that
// a start vector has inside a repeated eigenspace, so the caller decides the choice there.
#pragma once
#include "primitives/random.h"

// Entry `node` of the start vector for a column of the embedding.
DEVICE f64 start_entry(u64 seed, i64 column, u32 node) { return 2 * Stream(seed, column).uniform(node) - 1; }

// Four running sums, because one would wait on its own additions.
template <class Lanes> DEVICE f64 dot(const f64* first, const f64* second, i64 n) {
  f64 sums[4] = {};
  for (i64 i : Lanes::range(n / 4))
    for (int k = 0; k < 4; ++k) sums[k] += first[4 * i + k] * second[4 * i + k];
  for (i64 i : Lanes::range(n / 4 * 4, n)) sums[0] += first[i] * second[i];
  return Lanes::sum(sums[0] + sums[1] + (sums[2] + sums[3]));
}

struct SymmetricEigen {
  static constexpr int INVERSE_ITERATIONS = 3;
  static constexpr f64 NEGLIGIBLE = 1e-40;  // entries are of order 1 or more
  static constexpr f64 CLOSE = 1e-3;        // vectors of values further apart are orthogonal unaided

  i64 n = 0;
  int bits = 50;  // of each value, relative to the norm
  f64* matrix;   // n by n, filled by the caller; row k ends up holding reflector k
  f64* values;   // the results, by falling magnitude
  f64* vectors;  // n entries for each; the caller fills them with start vectors

  DEVICE SymmetricEigen(Arena& fast, Arena& slow, i64 most_rows, i64 most_pairs) {
    matrix = fast.take<f64>(most_rows * most_rows);
    diagonal = fast.take<f64>(3 * most_rows);
    beside = diagonal + most_rows, work = beside + most_rows;
    values = fast.take<f64>(3 * most_pairs);
    bounds = values + most_pairs;
    vectors = slow.take<f64>(most_pairs * most_rows);
    factors = slow.take<f64>(3 * most_pairs * most_rows);
  }

  DEVICE f64 norm() const { return fabs(values[0]); }

  // The `count` <= n values of largest magnitude, or the largest ones if `positive`. Magnitudes within
  // `tie` times the norm are equal, and then the positive value comes first.
  DEVICE void find_values(i64 count, bool positive, f64 tie) {
    tridiagonalize();
    bisect(count);
    if (Team::leader()) {
      const f64 slack = tie * larger(bounds[0], -bounds[count]);
      for (i64 j = 0, top = 0, bottom = count; j < count; ++j)
        values[j] = positive || bounds[top] >= -bounds[bottom] - slack ? bounds[top++] : bounds[bottom++];
    }
    Team::sync();
  }

  // Takes the start vectors to the tridiagonal matrix's basis. Needless if any direction will do.
  DEVICE void aim_vectors(i64 count) {
    for (i64 j : Team::by_squad({0, count}))
      for (i64 k = 0; k + 2 < n; ++k) reflect(k, vectors + j * n);
    Team::sync();
  }

  // Values within about `resolution` times the norm share an eigenspace. The norm must not be zero.
  OUTLINED void find_vectors(i64 count, f64 resolution) {
    for (int iteration = 0; iteration < INVERSE_ITERATIONS; ++iteration) {
      for (i64 j : Team::range(count))
        solve(values[j] - copysign(resolution * norm(), values[j]), vectors + j * n, factors + 3 * j * n);
      Team::sync();
      orthonormalize(count);
    }
    for (i64 k = n - 3; k >= 0; --k)
      for (i64 j : Team::by_squad({0, count})) reflect(k, vectors + j * n);
    Team::sync();
  }

 private:
  f64 *diagonal, *beside, *work;  // beside[k] joins rows k - 1 and k
  f64* bounds;                    // for the `count` largest values, then the `count` smallest
  f64* factors;

  // Reflector k is I - v v', with v in row k to the right of the diagonal.
  OUTLINED void tridiagonalize() {
    Team::sync();
    for (i64 k = 0; k + 1 < n; ++k) {
      const i64 size = n - k - 1;
      f64* v = matrix + k * n + k + 1;
      const f64 head = v[0], tail = dot<Team>(v + 1, v + 1, size - 1);
      const bool reduced = tail < NEGLIGIBLE;
      const f64 length = copysign(sqrt(head * head + tail), head);
      const f64 scale = reduced ? 0 : 1 / sqrt(length * (length + head));
      for (i64 j : Team::range(size)) v[j] = (j ? v[j] : head + length) * scale;
      if (Team::leader()) beside[k + 1] = reduced ? head : -length;
      Team::sync();
      if (!reduced) reflect_both_sides(v, v + n, size);
    }
    for (i64 k : Team::range(n)) diagonal[k] = matrix[k * n + k];
    if (Team::leader()) beside[0] = 0;
    Team::sync();
  }

  // A lane owns the same columns throughout.
  DEVICE void reflect_both_sides(const f64* v, f64* corner, i64 size) {
    f64* w = work;
    for (i64 j : Team::range(size)) w[j] = 0;
    i64 i = 0;
    for (; i + 4 <= size; i += 4) {
      const f64 *rows = corner + i * n, a = v[i], b = v[i + 1], c = v[i + 2], d = v[i + 3];
      for (i64 j : Team::range(size)) w[j] += a * rows[j] + b * rows[n + j] + c * rows[2 * n + j] + d * rows[3 * n + j];
    }
    for (; i < size; ++i)
      for (i64 j : Team::range(size)) w[j] += v[i] * corner[i * n + j];
    Team::sync();
    const f64 along = dot<Team>(v, w, size) / 2;
    for (i64 j : Team::range(size)) w[j] -= along * v[j];
    Team::sync();
    for (i = 0; i < size; ++i) {
      f64* row = corner + i * n;
      const f64 vi = v[i], wi = w[i];
      for (i64 j : Team::range(size)) row[j] -= vi * w[j] + wi * v[j];
    }
    Team::sync();
  }

  DEVICE void reflect(i64 k, f64* vector) const {
    const f64* v = matrix + k * n + k + 1;
    const f64 along = dot<Squad>(v, vector + k + 1, n - k - 1);
    for (i64 i : Squad::range(n - k - 1)) vector[k + 1 + i] -= along * v[i];
    Squad::sync();
  }

  // The `count` largest values, then the `count` smallest.
  DEVICE void bisect(i64 count) {
    f64 radius = NEGLIGIBLE;  // Gershgorin's bound
    for (i64 k : Team::range(n))
      radius = larger(radius, fabs(diagonal[k]) + fabs(beside[k]) + (k + 1 < n ? fabs(beside[k + 1]) : 0));
    radius = Team::max(radius);
    ONE_LANE ? halve_in_step(count, radius) : cut_in_eighths(count, radius);
    Team::sync();
  }

  // How many values lie below value j.
  DEVICE i64 place_of(i64 j, i64 count) const { return j < count ? n - 1 - j : j - count; }

  // The values below each shift, which is in units of `radius`: the sign changes along the leading minors.
  // These need no division, but would leave the range of a float if they were not scaled now and then.
  template <int N> DEVICE void count_below(const f64* shifts, f64 radius, i64* counts) const {
    constexpr i64 UNSCALED_ROWS = 8;
    constexpr f64 LEAST_COUPLING = 0x1p-108;  // so that no two minors in a row are zero
    const f64 unit = 1 / radius;
    f64 minors[N], before[N];
    for (int i = 0; i < N; ++i) minors[i] = 1, before[i] = 0, counts[i] = 0;
    for (i64 first = 0; first < n; first += UNSCALED_ROWS) {
      for (i64 k = first; k < smaller(first + UNSCALED_ROWS, n); ++k) {
        const f64 entry = diagonal[k] * unit, coupling = beside[k] * unit * (beside[k] * unit) + LEAST_COUPLING;
        VECTORISED for (int i = 0; i < N; ++i) {
          const f64 next = (entry - shifts[i]) * minors[i] - coupling * before[i];
          counts[i] += (bit_cast<u64>(next) ^ bit_cast<u64>(minors[i])) >> 63;
          before[i] = minors[i], minors[i] = next;
        }
      }
      VECTORISED for (int i = 0; i < N; ++i) {
        const f64 scale = 1 / (fabs(minors[i]) + fabs(before[i]));
        minors[i] *= scale, before[i] *= scale;
      }
    }
  }

  // Eight lanes share a value, each with a shift of its own, and find three bits of it in a round.
  DEVICE void cut_in_eighths(i64 count, f64 radius) {
    for (i64 item : Team::range(divide_up(16 * count, WARP) * WARP)) {
      const i64 j = item / 8;
      f64 low = -1, eighth = 0.25;
      for (int found = 0; found < bits; found += 3, eighth /= 8) {
        const f64 shift = low + item % 8 * eighth;
        i64 below;
        count_below<1>(&shift, radius, &below);
        low += eighth * popcount(target::ballot(below <= place_of(j, count), HERE) >> Squad::lane() / 8 * 8 & 0xfe);
      }
      if (item % 8 == 0 && j < 2 * count) bounds[j] = (low + 4 * eighth) * radius;
    }
  }

  // One lane bisects many values in step, which fills its vector units.
  OUTLINED void halve_in_step(i64 count, f64 radius) {
    constexpr int TOGETHER = 16;
    for (i64 first = 0; first < 2 * count; first += TOGETHER) {
      f64 shifts[TOGETHER] = {}, step = 0.5;
      i64 places[TOGETHER], below[TOGETHER];
      for (int i = 0; i < TOGETHER; ++i) places[i] = place_of(first + i, count);
      for (int found = 0; found < bits; ++found, step /= 2) {
        count_below<TOGETHER>(shifts, radius, below);
        VECTORISED for (int i = 0; i < TOGETHER; ++i) shifts[i] += below[i] > places[i] ? -step : step;
      }
      for (i64 j = first; j < smaller(first + TOGETHER, 2 * count); ++j) bounds[j] = shifts[j - first] * radius;
    }
  }

  // x = (T - shift)^-1 x, by elimination with row exchanges. `upper` holds three entries a row.
  OUTLINED void solve(f64 shift, f64* x, f64* upper) const {
    const f64 smallest = 0x1p-52 * norm();
    f64 pivot = diagonal[0] - shift, next = n > 1 ? beside[1] : 0, side = x[0];
    for (i64 k = 0; k < n; ++k) {
      const bool last = k + 1 == n;
      const f64 own[4] = {pivot, next, 0, side};
      const f64 below[4] = {last ? 0 : beside[k + 1], last ? 0 : diagonal[k + 1] - shift,
                            k + 2 < n ? beside[k + 2] : 0, last ? 0 : x[k + 1]};
      const bool exchange = fabs(below[0]) > fabs(pivot);
      f64 top[4], rest[4];
      for (int i = 0; i < 4; ++i) top[i] = exchange ? below[i] : own[i], rest[i] = exchange ? own[i] : below[i];
      const f64 inverse = 1 / (fabs(top[0]) < smallest ? smallest : top[0]), multiple = rest[0] * inverse;
      upper[3 * k] = inverse, upper[3 * k + 1] = top[1], upper[3 * k + 2] = top[2], x[k] = top[3];
      pivot = rest[1] - multiple * top[1], next = rest[2] - multiple * top[2], side = rest[3] - multiple * top[3];
    }
    f64 after = 0, further = 0;
    for (i64 k = n - 1; k >= 0; --k) {
      x[k] = (x[k] - upper[3 * k + 2] * further - upper[3 * k + 1] * after) * upper[3 * k];
      further = after, after = x[k];
    }
  }

  DEVICE void orthonormalize(i64 count) {
    for (i64 j = 0; j < count; ++j) {
      f64* vector = vectors + j * n;
      for (i64 earlier = 0; earlier < j; ++earlier) {
        if (fabs(values[earlier] - values[j]) > CLOSE * norm()) continue;
        const f64* other = vectors + earlier * n;
        const f64 along = dot<Team>(other, vector, n);
        for (i64 i : Team::range(n)) vector[i] -= along * other[i];
        Team::sync();
      }
      const f64 scale = 1 / sqrt(dot<Team>(vector, vector, n));
      for (i64 i : Team::range(n)) vector[i] *= scale;
      Team::sync();
    }
  }
};

// How many of the leading `count` values are not zero. `positive` leaves out negative ones too.
DEVICE i64 count_nonzero(const f64* values, i64 count, bool positive, f64 tie) {
  i64 rank = 0;
  while (rank < count && (positive ? values[rank] : fabs(values[rank])) > tie * fabs(values[0])) ++rank;
  return rank;
}

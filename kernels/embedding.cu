// From unit eigenvectors to latent positions: a sign, the removal of solver noise, and the scale.
//
// A model that standardises a column would magnify differences that are only noise. So entries
// within the accuracy of zero become zero, and entries that huddle within the accuracy, with no
// other value near them, become equal. A vector moves by no more than about the accuracy.
#include "symmetric.h"

constexpr int BINS = 256;  // as in gpucp/embedding.py
// Entries are whole multiples of this, which is far above float64 rounding and below any accuracy.
constexpr f64 QUANTUM = 0x1p-36;
// A moment this much smaller than the sum of its terms' magnitudes may be zero by symmetry.
constexpr f64 SIGNIFICANT = 1e-3;

// The first clear sign among the third, first and fifth moments, which do not depend on node order.
// If a symmetry of the graph negates the vector, the start vector decides.
DEVICE f64 choose_sign(const f64* vector, i64 n, const u32* keys, u64 seed, i64 column) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    f64 moment = 0, magnitude = 0;
    for (i64 i : Team::range(n)) {
      const f64 square = vector[i] * vector[i];
      const f64 term = vector[i] * (attempt == 0 ? square : attempt == 1 ? 1 : square * square);
      moment += term, magnitude += fabs(term);
    }
    moment = Team::sum(moment);
    if (fabs(moment) > SIGNIFICANT * Team::sum(magnitude)) return copysign(1.0, moment);
  }
  f64 along = 0;
  for (i64 i : Team::range(n)) along += vector[i] * start_entry(seed, column, keys[i]);
  return copysign(1.0, Team::sum(along));
}

// A task is one column of one chosen subgraph. `vectors` is (d, n_members).
KERNEL(settle_columns, const i64* chosen, const i64* offsets, const u32* keys, u64 seed, i64 d, f64 accuracy,
       const f64* eigenvalues, f64 squared_length, i64 n_members, f64* vectors) {
  Arena arena = team.fast_scratch();
  i64 *lows = arena.take<i64>(BINS), *highs = arena.take<i64>(BINS);
  for (i64 task : team.tasks()) {
    const i64 subgraph = chosen[task / d], column = task % d;
    const f64 eigenvalue = eigenvalues[subgraph * d + column];
    if (eigenvalue == 0) continue;
    const Span members = segment(offsets, subgraph);
    const i64 n = members.size();
    f64* vector = vectors + column * n_members + members.begin;
    const f64 sign = choose_sign(vector, n, keys + members.begin, seed, column);

    f64 peak = 0;
    for (i64 i : team.range(n)) peak = larger(peak, fabs(vector[i]));
    // No simple fraction of the peak lies on the edge of a bin.
    const f64 bins_per_level = (BINS / 2 - 1.318309886) * QUANTUM / team.max(peak);
    const f64 typical = 1 / (sqrt(f64(n)) * QUANTUM);
    const auto level_of = [&](i64 i) {
      const f64 level = rint(sign * vector[i] / QUANTUM);
      return fabs(level) <= accuracy * typical ? 0 : level;
    };
    const auto bin_of = [&](f64 level) { return int(level * bins_per_level + (BINS / 2 + 0.5)); };

    team.fill(lows, BINS, 1LL << 62);
    team.fill(highs, BINS, -(1LL << 62));
    for (i64 i : team.range(n)) {
      const f64 level = level_of(i);
      atomic_min(&lows[bin_of(level)], i64(level));
      atomic_max(&highs[bin_of(level)], i64(level));
    }
    team.sync();
    const f64 scale = QUANTUM * sqrt(squared_length * fabs(eigenvalue));
    for (i64 i : team.range(n)) {
      const f64 level = level_of(i), low = lows[bin_of(level)], high = highs[bin_of(level)];
      const bool huddled = high - low <= accuracy * (typical + larger(high, -low));
      vector[i] = scale * (!huddled ? level : low * high <= 0 ? 0 : (low + high) / 2);
    }
  }
}

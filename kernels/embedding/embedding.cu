// From unit eigenvectors to latent positions: a sign, the removal of solver noise, and the scale.
//
// A model that standardises a column would magnify differences that are only noise. So entries
// within the accuracy of zero become zero, as do faint parts that no edge joins to the rest, and
// entries that huddle within the accuracy, with no other value near them, become equal.
#include "embedding/symmetric.h"

constexpr int BINS = 256, ROWS_AHEAD = 16;
// Entries are whole multiples of this, which is far above float64 rounding and below any accuracy.
constexpr f64 QUANTUM = 0x1p-36;
// A moment this much smaller than the sum of its terms' magnitudes may be zero by symmetry.
constexpr f64 SIGNIFICANT = 1e-3;
// A part with a nearby eigenvalue can hold this many times the accuracy, relative to the largest entry.
constexpr f64 FAINT = 200, MOST_FAINT = 0.01;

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

// Rounds to whole quanta, and to zero up to `floor` quanta. Returns the largest magnitude.
DEVICE f64 quantize(f64* vector, i64 n, f64 sign, f64 floor) {
  f64 peak = 0;
  for (i64 i : Team::range(n)) {
    const f64 level = rint(sign * vector[i] / QUANTUM);
    vector[i] = fabs(level) <= floor ? 0 : level;
    peak = larger(peak, fabs(level));
  }
  return Team::max(peak);
}

// Zeroes the entries that no path joins to one above `faint`, where two zeros in a row end a path.
// No other node's equation holds them, so the residual cannot grow. The marks only spread, so the
// order in which lanes set them does not change where they end up.
DEVICE void drop_faint_parts(f64* vector, i64 n, const i64* indptr, const i32* indices, f64 faint, i32* joined) {
  for (i64 i : Team::range(n)) joined[i] = fabs(vector[i]) > faint;
  for (bool spread = true; Team::any(spread);) {
    spread = false;
    for (i64 i : Team::range(n)) {
      prefetch(indices + indptr[smaller(i + ROWS_AHEAD, n)]);
      for (i64 arc = indptr[i]; !joined[i] && arc < indptr[i + 1]; ++arc)
        if (atomic_load(&joined[indices[arc]]) && (vector[i] != 0 || vector[indices[arc]] != 0))
          atomic_max(&joined[i], 1), spread = true;
    }
  }
  for (i64 i : Team::range(n)) vector[i] = joined[i] ? vector[i] : 0;
}

// Bins the entries by value, and gives one value to a bin whose entries all agree to the accuracy.
DEVICE void merge_huddles(f64* vector, i64 n, f64 peak, f64 floor, f64 accuracy, i64* lows, i64* highs) {
  const f64 bins_per_level = (BINS / 2 - 1.318309886) / peak;  // no simple fraction of the peak is on an edge
  const auto bin_of = [&](f64 level) { return int(level * bins_per_level + (BINS / 2 + 0.5)); };
  Team::fill(lows, BINS, 1LL << 62);
  Team::fill(highs, BINS, -(1LL << 62));
  for (i64 i : Team::range(n)) {
    const int bin = bin_of(vector[i]);
    const i64 level = vector[i];
    // Most entries share a few bins, whose updates would wait for each other.
    if (level < atomic_load(&lows[bin])) Team::lower_to(&lows[bin], level);
    if (level > atomic_load(&highs[bin])) Team::raise_to(&highs[bin], level);
  }
  Team::sync();
  for (i64 i : Team::range(n)) {
    const f64 low = lows[bin_of(vector[i])], high = highs[bin_of(vector[i])];
    if (high - low <= floor + accuracy * larger(high, -low)) vector[i] = low * high <= 0 ? 0 : (low + high) / 2;
  }
}

// A task is one column of one chosen subgraph. `vectors` is (d, n_members).
KERNEL(settle_columns, const i64* chosen, const i64* offsets, const i64* indptr, const i32* indices, const u32* keys,
       u64 seed, i64 most_rows, i64 d, f64 accuracy, const f64* eigenvalues, f64 squared_length, i64 n_members,
       f64* vectors) {
  SCRATCH(i64 *lows = fast.take<i64>(BINS), *highs = fast.take<i64>(BINS); i32* joined = slow.take<i32>(most_rows));
  for (i64 task : team.tasks()) {
    const i64 subgraph = chosen[task / d], column = task % d;
    const f64 eigenvalue = eigenvalues[subgraph * d + column];
    if (eigenvalue == 0) continue;
    const Span members = segment(offsets, subgraph);
    const i64 n = members.size();
    f64* vector = vectors + column * n_members + members.begin;

    // Moving every entry by this much moves the vector by the accuracy.
    const f64 floor = accuracy / (sqrt(f64(n)) * QUANTUM);
    const f64 peak = quantize(vector, n, choose_sign(vector, n, keys + members.begin, seed, column), floor);
    drop_faint_parts(vector, n, indptr + members.begin, indices, smaller(FAINT * accuracy, MOST_FAINT) * peak, joined);
    merge_huddles(vector, n, peak, floor, accuracy, lows, highs);
    const f64 scale = QUANTUM * sqrt(squared_length * fabs(eigenvalue));
    for (i64 i : team.range(n)) vector[i] *= scale;
  }
}

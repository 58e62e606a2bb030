// A node's r referrals: its r heaviest entries, with ties broken by a keyed random number.
//
// One squad ranks a row. The r-th largest of 32 strided group maxima is at most the r-th largest
// weight and seldom far below it, so one filter leaves a shortlist of little more than r entries,
// which are ranked by counting. Tie-breaks are uniform, so among many equal weights the filter's
// bound follows from their number. Where these fail (a large r, say), radix selection finds the cutoff.
#pragma once
#include "primitives/random.h"
#include "primitives/select.h"

constexpr int RANK_GROUPS = 32, SHORTLIST = 64;

// One for each squad.
struct RankingScratch {
  f64 weights[SHORTLIST];
  u64 ties[SHORTLIST];
  f32 rounded[RANK_GROUPS];
  i32 entries[2 * SHORTLIST];  // the second half takes the overflow
  u32 bins[SELECT_BINS];
};

struct SparseRow {
  const i32* indices;
  const f64* weights;  // null when all are equal
  i64 size;
  DEVICE SparseRow(const i64* indptr, const i32* all_indices, const f64* all_weights, i64 node)
      : indices(all_indices + indptr[node]),
        weights(all_weights ? all_weights + indptr[node] : nullptr),
        size(segment(indptr, node).size()) {}
  DEVICE i32 neighbour(i64 entry) const { return indices[entry]; }
  DEVICE bool weighted() const { return weights; }
  DEVICE f64 weight(i64 entry) const { return weights[entry]; }
};

// A row of a square matrix, without its diagonal.
struct DenseRow {
  const f64* weights;
  i64 node, size;
  DEVICE i32 neighbour(i64 entry) const { return entry + (entry >= node); }
  DEVICE bool weighted() const { return true; }
  DEVICE f64 weight(i64 entry) const { return weights[neighbour(entry)]; }
};

// A weight that at least r of weight(0), ..., weight(n - 1) reach, for r <= RANK_GROUPS and r < n.
template <class Weight> DEVICE f64 shortlist_bound(i64 n, i64 r, Weight weight, RankingScratch& scratch) {
  constexpr int OWN = RANK_GROUPS / WARP;  // groups for each lane
  f64 maxima[OWN];
  for (int own = 0; own < OWN; ++own) maxima[own] = -infinity();
  i64 base = Squad::lane();
  for (; base + OWN <= n; base += RANK_GROUPS)
    for (int own = 0; own < OWN; ++own) maxima[own] = larger(maxima[own], weight(base + own));
  for (int own = 0; own < n - base; ++own) maxima[own] = larger(maxima[own], weight(base + own));

  // Rounding can only make more groups count as among the r best, and halves the comparisons' width.
  f32 rounded[OWN];
  for (int own = 0; own < OWN; ++own) scratch.rounded[Squad::lane() + own] = rounded[own] = maxima[own];
  Squad::sync();
  i32 ahead[OWN] = {};
  for (int other = 0; other < RANK_GROUPS; ++other)
    for (int own = 0; own < OWN; ++own) ahead[own] += scratch.rounded[other] > rounded[own];
  for (int own = 0; own < OWN; ++own) maxima[own] = ahead[own] < i32(r) ? maxima[own] : infinity();
  for (int half = OWN / 2; half > 0; half /= 2)
    for (int own = 0; own < half; ++own) maxima[own] = smaller(maxima[own], maxima[own + half]);
  return Squad::min(maxima[0]);
}

// Lists the entries with keep(entry), and returns their number. Stops once they are more than SHORTLIST.
template <class Keep> DEVICE i64 shortlist(i64 n, Keep keep, i32* entries) {
  i64 listed = 0;
  for (i64 base = 0; base < n && listed <= SHORTLIST; base += SHORTLIST) {
    const i64 size = smaller<i64>(SHORTLIST, n - base);
    if (ONE_LANE) {
      u64 kept = 0;
      for (i64 i = 0; i < size; ++i) kept |= u64(keep(base + i)) << i;
      for (; kept; kept &= kept - 1) entries[listed++] = base + lowest_bit(kept);
    } else {
      listed += Squad::compact(
          size, [&](i64 i) { return keep(base + i); }, [&](i64 i, i64 place) { entries[listed + place] = base + i; });
    }
  }
  return listed;
}

// Emits the r best of the listed entries.
template <class Weight, class Tie, class Emit>
DEVICE void rank_shortlist(i64 listed, i64 r, Weight weight, Tie tie, RankingScratch& scratch, Emit emit) {
  const i64 rivals = listed > r ? listed : 0;
  for (i64 i : Squad::range(rivals)) {
    scratch.weights[i] = weight(scratch.entries[i]);
    scratch.ties[i] = tie(scratch.entries[i]);
  }
  Squad::sync();
  auto is_referred = [&](i64 i) {
    i64 ahead = 0;
    for (i64 other = 0; other < rivals; ++other)
      ahead += (scratch.weights[other] > scratch.weights[i]) |
               ((scratch.weights[other] == scratch.weights[i]) & (scratch.ties[other] > scratch.ties[i]));
    return ahead < r;
  };
  Squad::compact(listed, is_referred, [&](i64 i, i64 place) { emit(scratch.entries[i], place); });
}

// A bound that `wanted` of `tied` uniform keys nearly always reach, and not many more.
DEVICE u64 tie_bound(i64 wanted, i64 tied) {
  const i64 expected = wanted + wanted / 2 + 5;
  return expected < tied ? ~0ULL / tied * (tied - expected) : 0;
}

// A weight, and how many of a row's entries exceed and equal it.
struct Cutoff {
  f64 weight;
  i64 heavier, tied;
  DEVICE bool is_at_rank(i64 r) const { return heavier < r && r <= heavier + tied; }
};

template <class Weight> DEVICE Cutoff count_sides(i64 n, Weight weight, f64 cutoff) {
  i64 heavier = 0, tied = 0;
  for (i64 entry : Squad::range(n)) {
    heavier += weight(entry) > cutoff;
    tied += weight(entry) == cutoff;
  }
  heavier = Squad::sum(heavier);
  return {cutoff, heavier, Squad::sum(tied)};
}

// The r-th largest weight, which is often the `guess`.
template <class Weight> DEVICE Cutoff exact_cutoff(i64 n, i64 r, Weight weight, f64 guess, u32* bins) {
  const Cutoff guessed = count_sides(n, weight, guess);
  if (guessed.is_at_rank(r)) return guessed;
  const u64 key = select_key(Squad(), n, n - r, [&](i64 i) { return ordered_key(weight(i)); }, bins);
  return count_sides(n, weight, key_value(key));
}

// Whether an entry is heavier than the cutoff, or as heavy with a tie-break of at least `bound`.
template <class Weight, class Tie> DEVICE auto reaching(Weight weight, Tie tie, f64 cutoff, u64 bound) {
  return [=](i64 entry) { return (weight(entry) > cutoff) | ((weight(entry) == cutoff) & (tie(entry) >= bound)); };
}

// The tie-break of the r-th best entry, or 0 if all that tie with it are referred too.
template <class Weight, class Tie> DEVICE u64 last_tie(i64 n, i64 r, Weight weight, Tie tie, Cutoff cutoff, u32* bins) {
  if (cutoff.heavier + cutoff.tied == r) return 0;
  const auto key = [&](i64 entry) {
    return weight(entry) == cutoff.weight ? tie(entry) : weight(entry) > cutoff.weight ? ~0ULL : 0ULL;
  };
  return select_key(Squad(), n, n - r, key, bins);
}

// As for_referrals, for r < n. `equal` says that all weights are 0.
template <bool equal, class Weight, class Tie, class Emit>
DEVICE void rank_entries(i64 n, i64 r, Weight weight, Tie tie, RankingScratch& scratch, Emit emit) {
  Cutoff cutoff = {0, 0, n};
  i64 listed = SHORTLIST + 1;
  if (!equal && r <= RANK_GROUPS) {
    cutoff.weight = shortlist_bound(n, r, weight, scratch);
    listed = shortlist(n, [&](i64 entry) { return weight(entry) >= cutoff.weight; }, scratch.entries);
  }
  if (listed > SHORTLIST) {
    if (!equal) cutoff = exact_cutoff(n, r, weight, cutoff.weight, scratch.bins);
    const u64 bound = tie_bound(r - cutoff.heavier, cutoff.tied);
    if (r < SHORTLIST) listed = shortlist(n, reaching(weight, tie, cutoff.weight, bound), scratch.entries);
  }
  if (r <= listed && listed <= SHORTLIST) return rank_shortlist(listed, r, weight, tie, scratch, emit);
  Squad::compact(n, reaching(weight, tie, cutoff.weight, last_tie(n, r, weight, tie, cutoff, scratch.bins)), emit);
}

// Calls emit(entry, place) for the row's min(r, size) referrals, places rising with entries.
// `stream` is the node's own. A squad collective.
template <class Row, class Emit>
DEVICE void for_referrals(const Row& row, i64 r, Stream stream, RankingScratch& scratch, Emit emit) {
  auto tie = [=](i64 entry) { return stream.bits(row.neighbour(entry)); };
  if (row.size <= r) {
    for (i64 entry : Squad::range(row.size)) emit(entry, entry);
  } else if (row.weighted()) {
    rank_entries<false>(row.size, r, [=](i64 entry) { return row.weight(entry); }, tie, scratch, emit);
  } else {
    rank_entries<true>(row.size, r, [](i64) { return 0.0; }, tie, scratch, emit);
  }
}

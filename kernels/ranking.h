// A node's r referrals: its r heaviest entries, with ties broken by a keyed random number.
//
// One squad ranks a row. The r-th largest of 32 strided group maxima is at most the r-th largest
// weight and seldom far below it, so one filter leaves a shortlist of little more than r entries,
// which are ranked by counting. Where that fails (a large r, say), radix selection finds the cutoff.
#pragma once
#include "random.h"
#include "select.h"

constexpr int RANK_GROUPS = 32, SHORTLIST = 64;

// One for each squad. Its size is RANKING_BYTES in gpucp/sampling/referrals.py.
struct RankingScratch {
  f64 scores[SHORTLIST];
  u64 ties[SHORTLIST];
  i32 entries[SHORTLIST + 2];  // the slot after the list takes the overflow
  u32 bins[SELECT_BINS];
};
static_assert(sizeof(RankingScratch) == 2312, "launches ask for this many bytes");

struct SparseRow {
  const i32* indices;
  const f64* weights;  // null when all are equal
  i64 size;
  DEVICE SparseRow(const i64* indptr, const i32* all_indices, const f64* all_weights, i64 node)
      : indices(all_indices + indptr[node]),
        weights(all_weights ? all_weights + indptr[node] : nullptr),
        size(segment(indptr, node).size()) {}
  DEVICE i32 neighbour(i64 entry) const { return indices[entry]; }
  DEVICE f64 weight(i64 entry) const { return weights[entry]; }
};

// A row of a square matrix, without its diagonal.
struct DenseRow {
  const f64* weights;
  i64 node, size;
  DEVICE i32 neighbour(i64 entry) const { return entry + (entry >= node); }
  DEVICE f64 weight(i64 entry) const { return weights[neighbour(entry)]; }
};

// A value that at least r of the n scores reach, for r <= RANK_GROUPS and r < n.
template <class Score> DEVICE f64 shortlist_bound(i64 n, i64 r, Score score, f64* maxima) {
  Squad::fill(maxima, RANK_GROUPS, -infinity());
  i64 base = 0;
  for (; base + RANK_GROUPS <= n; base += RANK_GROUPS)
    for (i64 group : Squad::range(RANK_GROUPS)) maxima[group] = larger(maxima[group], score(base + group));
  for (i64 group : Squad::range(n - base)) maxima[group] = larger(maxima[group], score(base + group));
  Squad::sync();
  f64 bound = infinity();
  for (i64 group : Squad::range(RANK_GROUPS)) {
    i64 above = 0;
    for (int other = 0; other < RANK_GROUPS; ++other) above += maxima[other] > maxima[group];
    bound = smaller(bound, above < r ? maxima[group] : infinity());
  }
  return Squad::min(bound);
}

// Lists the first SHORTLIST entries with keep(entry), and counts them all.
template <class Keep> DEVICE i64 shortlist(i64 n, Keep keep, i32* entries) {
  auto list = [&](i64 entry, i64 place) { entries[smaller<i64>(place, SHORTLIST)] = entry; };
  if (!ONE_LANE) return Squad::compact(n, keep, [&](i64 entry, i64 place) { if (place < SHORTLIST) list(entry, place); });
  i64 kept = 0;
  for (i64 entry = 0; entry < n; ++entry) {  // a store costs less than a branch that goes either way
    list(entry, kept);
    kept += keep(entry);
  }
  return kept;
}

// Emits the r best by (score, tie) among the entries that reach `bound`, unless those are too many.
template <class Score, class Tie, class Emit>
DEVICE bool rank_shortlist(i64 n, i64 r, f64 bound, Score score, Tie tie, RankingScratch& scratch, Emit emit) {
  const i64 listed = shortlist(n, [&](i64 entry) { return score(entry) >= bound; }, scratch.entries);
  if (listed > SHORTLIST) return false;
  for (i64 i : Squad::range(listed > r ? listed : 0)) {
    scratch.scores[i] = score(scratch.entries[i]);
    scratch.ties[i] = tie(scratch.entries[i]);
  }
  Squad::sync();
  auto is_referred = [&](i64 i) {
    i64 ahead = 0;
    for (i64 other = 0; other < (listed > r ? listed : 0); ++other)
      ahead += (scratch.scores[other] > scratch.scores[i]) |
               ((scratch.scores[other] == scratch.scores[i]) & (scratch.ties[other] > scratch.ties[i]));
    return ahead < r;
  };
  Squad::compact(listed, is_referred, [&](i64 i, i64 place) { emit(scratch.entries[i], place); });
  return true;
}

// Calls emit(entry, place) for the row's min(r, size) referrals, places rising with entries.
// `stream` is the node's own. A squad collective.
template <class Row, class Emit>
DEVICE void for_referrals(const Row& row, i64 r, Stream stream, RankingScratch& scratch, Emit emit) {
  const i64 n = row.size;
  if (n <= r) {
    for (i64 entry : Squad::range(n)) emit(entry, entry);
    return;
  }
  auto tie = [&](i64 entry) { return stream.bits(row.neighbour(entry)); };
  auto weight = [&](i64 entry) { return row.weight(entry); };
  const bool few = r <= RANK_GROUPS;

  f64 cutoff = 0;  // the r-th largest weight
  if (row.weights) {
    if (few) {
      cutoff = shortlist_bound(n, r, weight, scratch.scores);
      if (rank_shortlist(n, r, cutoff, weight, tie, scratch, emit)) return;
    }
    i64 heavier = 0;
    for (i64 entry : Squad::range(n)) heavier += weight(entry) > cutoff;
    if (!few || Squad::sum(heavier) >= r)
      cutoff = key_value(select_key(Squad(), n, n - r, [&](i64 i) { return ordered_key(weight(i)); }, scratch.bins));
  }

  // Heavier entries first and lighter ones last, with those at the cutoff between them in order of tie.
  auto side = [&](i64 entry) { return row.weights ? (weight(entry) > cutoff) - (weight(entry) < cutoff) : 0; };
  auto standing = [&](i64 entry) { return 2 * side(entry) + stream.uniform(row.neighbour(entry)); };
  if (few && rank_shortlist(n, r, shortlist_bound(n, r, standing, scratch.scores), standing, tie, scratch, emit)) return;

  auto key = [&](i64 entry) { return side(entry) ? side(entry) > 0 ? ~0ULL : 0ULL : tie(entry); };
  const u64 last_tie = select_key(Squad(), n, n - r, key, scratch.bins);
  Squad::compact(n, [&](i64 entry) { return side(entry) ? side(entry) > 0 : tie(entry) >= last_tie; }, emit);
}

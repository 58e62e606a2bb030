// What simulated walkers say of a walk's chance of meeting each node. docs/walks.md has the method.
#include "primitives/team.h"

// The walkers of a pack start from one node, and each has a bit in a node's word.
constexpr int PACK = 32;

// Gives a word that the team shares to one lane, and zero to the rest.
template <class Word> DEVICE Word take_word(Word* at) {
  if (!ONE_LANE) return atomic_min(at, Word(0));
  const Word word = *at;
  *at = 0;
  return word;
}

// A task is a pack's paths, of `length` visits each. It adds to its row of `counts`: for each node, the
// walkers that met it in the low half of its word, and the ordered pairs of them in the high half.
KERNEL(count_hits, const i32* paths, i64 length, const i64* rows, i64 n_nodes, u64* counts) {
  SCRATCH(u32* met = fast.take<u32>(n_nodes));
  team.fill(met, n_nodes, 0u);
  for (i64 pack : team.tasks()) {
    const i32* own = paths + pack * PACK * length;
    for (i64 walker : team.by_squad({0, PACK}))
      for (i64 step : Squad::range(length)) team.set_bits(met + own[walker * length + step], 1u << walker);
    team.sync();
    for (i64 i : team.range(PACK * length))
      if (const u64 hits = popcount(take_word(met + own[i])))
        atomic_add(counts + rows[pack] * n_nodes + own[i], hits + (hits * (hits - 1) << 32));
  }
}

// For each row of `length` visits, lowers each visited node's entry to the least of its visits' marks.
KERNEL(least_marks, const i32* visits, const i32* marks, i64 length, i64 n_nodes, i32* least) {
  for (i64 row : team.tasks())
    for (i64 i : team.range(length)) atomic_min(least + row * n_nodes + visits[row * length + i], marks[i]);
}

// A task has two lists of `length` visits. Sums, over the nodes, the product of a node's shares of the two lists
// over its share in the long run. A node adds at most `most` more than a few times its share of the lists, so that
// a few returns to one small node do not decide the sum.
KERNEL(sum_meetings, const i32* visits, i64 length, const f64* shares, f64 most, i64 n_nodes, f64* sums) {
  SCRATCH(u64* counts = fast.take<u64>(n_nodes));
  constexpr f64 FEW = 4;
  team.fill(counts, n_nodes, 0ULL);
  for (i64 task : team.tasks()) {
    const i32* own = visits + 2 * task * length;
    for (i64 i : team.range(2 * length)) team.add(counts + own[i], i < length ? 1ULL : 1ULL << 32);
    team.sync();
    f64 sum = 0;
    for (i64 i : team.range(2 * length)) {
      const u64 both = take_word(counts + own[i]), pairs = (both >> 32) * u32(both);
      if (!pairs) continue;
      const f64 product = f64(pairs) / f64(length * length);
      sum += smaller(product / shares[own[i]], most + FEW * sqrt(product));
    }
    sum = team.sum(sum);
    if (team.leader()) sums[task] = sum;
  }
}

// Each segment's limit is the largest that is `ratio` times the total weight of the nodes whose own weight
// is within it. The others' weights become zero. `own` may be `weights`.
KERNEL(limit_weights, const i64* offsets, const f64* own, f64 ratio, f64* weights, f64* limits) {
  for (i64 row : team.tasks()) {
    const Span span = segment(offsets, row);
    f64 limit = 1e290, largest;
    bool any_beyond = false;
    do {
      f64 sum = 0, most = 0;
      for (i64 i : team.range(span)) {
        const bool within = own[i] <= limit;
        sum += within ? weights[i] : 0;
        most = larger(most, within ? own[i] : 0);
        any_beyond |= !within;
      }
      limit = smaller(limit, ratio * team.sum(sum));
      largest = team.max(most);
    } while (largest > limit);
    if (any_beyond)
      for (i64 i : team.range(span))
        if (own[i] > limit) weights[i] = 0;
    if (team.leader()) limits[row] = limit;
  }
}

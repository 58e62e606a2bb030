// Edge lists to compressed sparse rows, by a counting sort in two levels.
//
// Arcs are first dealt into buckets of 2^row_bits consecutive rows. There an arc is one 32-bit key:
// its row within the bucket, then its column in the low column_bits. One team radix-sorts each
// bucket, which fits in cache, and drops repeats, so the order of arrival leaves no trace.
// The idea is that of propagation blocking (Beamer, Asanovic and Patterson, 2017).
#include "primitives/radix.h"

// For each arc of some edges, calls store(place, row, column, edge) with the place that claim(row) gave.
// A self-loop has no arcs. The host takes a step of edges at a time, for the reason given in radix.h.
template <class Claim, class Store>
DEVICE void for_arcs(Span edges, const i32* sources, const i32* targets, bool directed, Claim claim, Store store) {
  const auto visit = [&](i64 first, int count) {
    u32 tails[STEP], heads[STEP];
    i64 out[STEP], back[STEP];
    for (int k = 0; k < count; ++k) tails[k] = sources[first + k], heads[k] = targets[first + k];
    for (int k = 0; k < count; ++k) {
      out[k] = tails[k] != heads[k] ? claim(tails[k]) : -1;
      back[k] = tails[k] != heads[k] && !directed ? claim(heads[k]) : -1;
    }
    for (int k = 0; k < count; ++k) {
      if (tails[k] != heads[k]) store(out[k], tails[k], heads[k], first + k);
      if (tails[k] != heads[k] && !directed) store(back[k], heads[k], tails[k], first + k);
    }
  };
  for (; ONE_LANE && edges.size() >= STEP; edges.begin += STEP) visit(edges.begin, STEP);
  for (i64 edge : Team::range(edges)) visit(edge, 1);
}

// `counts` has a row of zeros for each task, and a column for each bucket.
KERNEL(count_arcs, const i32* sources, const i32* targets, i64 n_edges, i64 directed, i64 row_bits, i64 n_buckets,
       i64* counts) {
  for (i64 task : team.tasks()) {
    i64* own = counts + task * n_buckets;
    const auto claim = [&](u32 row) { return team.add(&own[row >> row_bits], 1LL); };
    for_arcs(team.share(task, n_edges), sources, targets, directed, claim, [](i64, u32, u32, i64) {});
  }
}

// `cursors` is laid out as `counts`, and holds where each task starts in each bucket.
KERNEL(deal_arcs, const i32* sources, const i32* targets, const f64* edge_weights, i64 n_edges, i64 directed,
       i64 row_bits, i64 column_bits, i64 n_buckets, i64* cursors, u32* keys, f64* weights) {
  const u32 row_mask = (1u << row_bits) - 1;
  for (i64 task : team.tasks()) {
    i64* own = cursors + task * n_buckets;
    const auto claim = [&](u32 row) { return team.add(&own[row >> row_bits], 1LL); };
    const auto store = [&](i64 place, u32 row, u32 column, i64 edge) {
      prefetch(keys + place + 16);
      keys[place] = (row & row_mask) << column_bits | column;
      if (weights) weights[place] = edge_weights[edge] + 0.0;  // -0 becomes +0, so a maximum has one answer
    };
    for_arcs(team.share(task, n_edges), sources, targets, directed, claim, store);
  }
}

struct Arcs {
  u32* keys;
  f64* weights;  // null when there are none
  DEVICE Arcs after(i64 first) const { return {keys + first, weights ? weights + first : nullptr}; }
};

// Returns whichever of the two spare buffers holds the result.
OUTLINED Arcs sort_arcs(Arcs from, i64 n, int key_bits, Arcs to, Arcs other, i64* bins) {
  if constexpr (ONE_LANE)
    if (!from.weights && n >= 1 << WIDE_BITS && n < 1LL << 32) {
      const auto sort = key_bits <= 2 * WIDE_BITS ? sort_by_wide_digits<2> : sort_by_wide_digits<3>;
      return {sort(from.keys, n, key_bits, to.keys, other.keys), nullptr};
    }
  for (int shift = 0; shift < key_bits; shift += RADIX_BITS) {
    const auto digit = [=](i64 i) { return from.keys[i] >> shift & (RADIX_BINS - 1); };
    const auto move_key = [=](i64 i, i64 place) { to.keys[place] = from.keys[i]; };
    const auto move_both = [=](i64 i, i64 place) { move_key(i, place), to.weights[place] = from.weights[i]; };
    from.weights ? radix_pass(n, digit, move_both, bins) : radix_pass(n, digit, move_key, bins);
    from = to;
    to = other;
    other = from;
  }
  return from;
}

DEVICE f64 largest_repeat(Arcs sorted, i64 first, i64 n) {
  f64 weight = sorted.weights[first];
  for (i64 i = first + 1; i < n && sorted.keys[i] == sorted.keys[first]; ++i)
    weight = larger(weight, sorted.weights[i]);
  return weight;
}

// How one lane keeps a bucket that has no repeats, in loops without a branch. Returns false if it has any.
OUTLINED bool keep_all(const u32* sorted, i64 n, int column_bits, i64 n_rows, u32* columns, i64* row_starts) {
  constexpr int TOGETHER = 8;
  u32 repeats = 0;
  for (i64 i = 1; i < n; ++i) repeats |= sorted[i] == sorted[i - 1];
  if (repeats || !n) return false;
  for (i64 i = 0; i < n; ++i) columns[i] = sorted[i] & ((1u << column_bits) - 1);
  for (i64 first = 0; first < n_rows; first += TOGETHER) {
    i64 places[TOGETHER] = {};
    const auto is_early = [&](int k, i64 place) { return sorted[place] < (first + k) << column_bits; };
    for (i64 left = n; left > 1; left -= left / 2)
      for (int k = 0; k < TOGETHER; ++k) places[k] += left / 2 & -i64(is_early(k, places[k] + left / 2));
    for (int k = 0; k < TOGETHER && first + k < n_rows; ++k) row_starts[first + k] = places[k] + is_early(k, places[k]);
  }
  return true;
}

// Leaves each bucket's `kept` distinct columns at its front, and each row's start within its bucket.
// A bucket's two spare copies lie in scratch up to `capacity` arcs, and otherwise in its segment of the spill.
KERNEL(sort_buckets, const i64* buckets, i64 n_nodes, i64 row_bits, i64 column_bits, u32* keys, f64* weights,
       i64 capacity, const i64* spill_offsets, u32* spill_keys, f64* spill_weights, i64* row_starts, i64* kept) {
  SCRATCH(i64* bins = take_radix_bins(fast);
          const Arcs scratch = {slow.take<u32>(2 * capacity), weights ? slow.take<f64>(2 * capacity) : nullptr});
  const Arcs all = {keys, weights}, spill = {spill_keys, spill_weights};
  const u32 column_mask = (1u << column_bits) - 1;

  for (i64 bucket : team.tasks()) {
    const i64 n = segment(buckets, bucket).size(), first_row = bucket << row_bits;
    const Arcs arcs = all.after(buckets[bucket]), spare = n <= capacity ? scratch : spill.after(spill_offsets[bucket]);
    const Arcs sorted = sort_arcs(arcs, n, n ? row_bits + column_bits : 0, spare, spare.after(n), bins);
    const i64 n_rows = smaller(1LL << row_bits, n_nodes - first_row);
    if (ONE_LANE && !weights && n >= 8 * n_rows &&
        keep_all(sorted.keys, n, column_bits, n_rows, arcs.keys, row_starts + first_row)) {
      kept[bucket] = n;
      continue;
    }
    auto row_after = [&](i64 i) -> i64 { return i < 0 ? 0 : (sorted.keys[i] >> column_bits) + 1; };
    const i64 distinct = team.compact(
        n, [&](i64 i) { return i == 0 || sorted.keys[i] != sorted.keys[i - 1]; },
        [&](i64 i, i64 place) {
          for (i64 row = row_after(i - 1); row < row_after(i); ++row) row_starts[first_row + row] = place;
          arcs.keys[place] = sorted.keys[i] & column_mask;
          if (weights) arcs.weights[place] = largest_repeat(sorted, i, n);
        });
    for (i64 row : team.range(first_row + row_after(n - 1), first_row + n_rows)) row_starts[row] = distinct;
    if (team.leader()) kept[bucket] = distinct;
  }
}

// Closes the gaps that dropped repeats left between buckets.
KERNEL(join_buckets, const i64* buckets, const u32* keys, const f64* weights, const i64* offsets, i32* indices,
       f64* joined_weights) {
  for (i64 bucket : team.tasks()) {
    const i64 gap = buckets[bucket] - offsets[bucket];
    for (i64 arc : team.range(segment(offsets, bucket))) {
      indices[arc] = keys[arc + gap];
      if (weights) joined_weights[arc] = weights[arc + gap];
    }
  }
}

// Radix selection: the key of a given rank, without sorting or moving anything.
// Each pass counts the keys still in play into bins and keeps the bin that holds the rank.
#pragma once
#include "team.h"

constexpr int SELECT_BITS = 8, SELECT_BINS = 1 << SELECT_BITS;

// An unsigned key that orders as the number does. -0 and +0 share a key; NaN is not allowed.
DEVICE u64 ordered_key(f64 value) {
  const u64 bits = bit_cast<u64>(value + 0.0);
  return bits ^ (u64(i64(bits) >> 63) | 1ULL << 63);
}
DEVICE f64 key_value(u64 key) { return bit_cast<f64>(key ^ (u64(i64(~key) >> 63) | 1ULL << 63)); }

// The key(i), i < n, of 0-based `rank` in rising order, for every lane of a team or squad.
// All keys lie in [low, high]. `bins` is SELECT_BINS words of scratch.
template <class Lanes, class Key>
DEVICE u64 select_key(const Lanes& lanes, i64 n, i64 rank, Key key, u32* bins, u64 low = 0, u64 high = ~0ULL) {
  for (i64 in_play = n; in_play > 1 && low < high;) {
    const int shift = larger(bit_width(high - low) - SELECT_BITS, 0);
    lanes.fill(bins, SELECT_BINS, 0u);
    for (i64 i : lanes.range(n)) {
      const u64 above_low = key(i) - low;
      if (above_low <= high - low) lanes.add(&bins[above_low >> shift], 1u);
    }
    lanes.sync();
    i64 found = 0;  // (keys before the bin, bin), packed so that the maximum is the rank's bin
    lanes.template prefix_sums<i64>(
        SELECT_BINS, [&](i64 bin) { return bins[bin]; },
        [&](i64 bin, i64 before) { found = before <= rank ? before << SELECT_BITS | bin : found; });
    found = lanes.max(found);
    const u64 bin = found % SELECT_BINS;
    in_play = bins[bin];
    rank -= found >> SELECT_BITS;
    low += bin << shift;
    high = low + smaller(high - low, (1ULL << shift) - 1);
    lanes.sync();
  }
  u64 least = high;
  for (i64 i : lanes.range(low < high ? n : 0)) {
    const u64 candidate = key(i);
    least = candidate >= low ? smaller(least, candidate) : least;
  }
  return lanes.min(least);
}

// Stores value(i) in kept[], in any order, for the i in `items` with keep(i), and returns how many
// there are. keep is called once for each i. A count above `capacity` leaves kept[] incomplete.
// `counter` is one word of scratch.
template <class T, class Keep, class Value>
DEVICE i64 keep_unordered(const Team& team, Span items, Keep keep, Value value, T* kept, i64 capacity, u32* counter) {
  if (ONE_LANE) {
    // Every item is stored and the unwanted are overwritten, in stretches that cannot overflow.
    i64 count = 0, i = items.begin;
    while (i < items.end && count < capacity)
      for (const i64 stop = smaller(items.end, i + capacity - count); i < stop; ++i) {
        kept[count] = value(i);
        count += keep(i);
      }
    for (; i < items.end; ++i) count += keep(i);
    return count;
  }
  team.fill(counter, 1, 0u);
  for (i64 i : team.range(items)) {
    if (!keep(i)) continue;
    const i64 place = team.add(counter, 1u);
    if (place < capacity) kept[place] = value(i);
  }
  team.sync();
  return team.broadcast(*counter);
}

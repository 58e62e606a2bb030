// Selection: the key or value of a given rank, without sorting or moving anything.
// Each radix pass counts the keys still in play into bins and keeps the bin that holds the rank.
#pragma once
#include "primitives/team.h"

constexpr int SELECT_BITS = 8, SELECT_BINS = 1 << SELECT_BITS;
constexpr i64 MOST_TO_BISECT = 4096, FURTHEST_PREFETCH = 8192;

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

struct KeyRange {
  u64 low, high;
  DEVICE bool has_nan() const { return low < ordered_key(-infinity()) || high > ordered_key(infinity()); }
};
template <class T> OUTLINED KeyRange key_range(const Team& team, const T* values, i64 n) {
  constexpr int PARTS = ONE_LANE ? 8 : 1;
  T lows[PARTS], highs[PARTS], nans[PARTS] = {};
  for (int k = 0; k < PARTS; ++k) lows[k] = infinity(), highs[k] = -infinity();
  const auto include = [&](int k, T value) {
    lows[k] = smaller(lows[k], value), highs[k] = larger(highs[k], value), nans[k] += value != value ? 1 : 0;
  };
  for (i64 i : team.range(n / PARTS)) VECTORISED for (int k = 0; k < PARTS; ++k) include(k, values[i * PARTS + k]);
  for (i64 i = n / PARTS * PARTS; i < n; ++i) include(0, values[i]);
  for (int k = 1; k < PARTS; ++k)
    lows[0] = smaller(lows[0], lows[k]), highs[0] = larger(highs[0], highs[k]), nans[0] += nans[k];
  return {team.min(nans[0] > 0 ? 0 : ordered_key(lows[0])), team.max(ordered_key(highs[0]))};
}

// Four parts at a time, so that no count waits for the one before it.
template <class T> DEVICE i64 count_up_to(const T* values, i64 n, f64 limit) {
  const i64 part = n / 16 * 4;
  i64 counts[4] = {};
  for (i64 i = 0; i < part; ++i)
    for (int k = 0; k < 4; ++k) counts[k] += values[k * part + i] <= limit;
  for (i64 i = 4 * part; i < n; ++i) counts[0] += values[i] <= limit;
  return counts[0] + counts[1] + counts[2] + counts[3];
}

// The floating-point value of 0-based `rank`, or NaN if any value is. `range` holds all their keys.
// With `slack`, it may be any number that lies among the values within so many ranks.
template <class T>
OUTLINED T select_value(const Team& team, const T* values, i64 n, i64 rank, KeyRange range, u32* bins, i64 slack = 0) {
  if (range.has_nan()) return key_value(0);
  const auto key = [&](i64 i) { return ordered_key(values[i]); };
  u64 low = range.low, high = range.high;
  if (!ONE_LANE || n > MOST_TO_BISECT) return key_value(select_key(team, n, rank, key, bins, low, high));

  // A CPU counts a vector of values in the time it bins one, so it narrows the range by counting: at first
  // where the rank would be if the keys were evenly spread, and then by halves.
  constexpr int GUESSES = 6;
  for (i64 below = 0, up_to = n, round = 0; below < rank; ++round) {
    if (low == high) return key_value(low);
    const f64 share = round < GUESSES ? f64(rank - below) / f64(up_to - below) : 0.5;
    const u64 middle = low + u64(i64(f64(i64((high - low) / 2)) * share)) * 2;
    const i64 count = count_up_to(values, n, key_value(middle));
    if (slack && u64(count - rank + slack) <= u64(2 * slack)) return key_value(middle);
    const u64 is_above = -u64(count <= rank);
    low += (middle + 1 - low) & is_above;
    high -= (high - middle) & ~is_above;
    below += (count - below) & is_above;
    up_to -= (up_to - count) & ~is_above;
  }
  if (!rank) return key_value(low);
  const f64 floor = key_value(low - 1);  // exactly `rank` values are no larger
  constexpr int PARTS = 8;
  T least[PARTS];
  for (int k = 0; k < PARTS; ++k) least[k] = infinity();
  const auto include = [&](int k, T value) { least[k] = smaller(least[k], value > floor ? value : T(infinity())); };
  for (i64 i = 0; i < n / PARTS; ++i) VECTORISED for (int k = 0; k < PARTS; ++k) include(k, values[i * PARTS + k]);
  for (i64 i = n / PARTS * PARTS; i < n; ++i) include(0, values[i]);
  for (int k = 1; k < PARTS; ++k) include(0, least[k]);
  return least[0] + T(0);
}

// Stores value(i) in kept[], in any order, for the i in `items` with keep(source[i]), and returns how
// many there are. keep is called once for each i. A count above `capacity` leaves kept[] incomplete.
// `counter` is one word of scratch. SURELY_STORED is a little more than are usually kept of 64.
template <int SURELY_STORED, class Source, class T, class Keep, class Value>
DEVICE i64 keep_unordered(const Team& team, const Source* source, Span items, Keep keep, Value value, T* kept,
                          i64 capacity, u32* counter) {
  if constexpr (ONE_LANE) {
    // The votes of 64 items make one word, in a loop that the compiler can vectorise.
    // It fetches one length ahead, where the next segment of a batch is likely to be.
    const Source* ahead = source + smaller(items.size(), FURTHEST_PREFETCH);
    i64 count = 0, first = items.begin;
    for (; first + 64 <= items.end; first += 64) {
      for (i64 line = 0; line < 64; line += 64 / sizeof(Source)) prefetch(ahead + first + line);
      u64 votes = 0;
      for (u64 i = 0; i < 64; ++i) votes |= u64(keep(source[first + i])) << i;
      T* next = kept + smaller(count, capacity);
      count += popcount(votes);
      // The first few are stored whether or not they are there, because the loop's end cannot be predicted.
      if (count + SURELY_STORED <= capacity)
        for (int k = 0; k < SURELY_STORED; ++k, votes &= votes - 1)
          *next++ = value(first + lowest_bit(votes | 1ULL << 63));
      for (; votes && count <= capacity; votes &= votes - 1) *next++ = value(first + lowest_bit(votes));
    }
    for (i64 i = first; i < items.end; ++i)
      if (keep(source[i]) && count++ < capacity) kept[count - 1] = value(i);
    return count;
  }
  team.fill(counter, 1, 0u);
  for (i64 i : team.range(items)) {
    if (!keep(source[i])) continue;
    const i64 place = team.add(counter, 1u);
    if (place < capacity) kept[place] = value(i);
  }
  team.sync();
  return team.broadcast(*counter);
}

// The weighted distribution of each segment of a ragged array of scores, as a table to search.
//
// A segment's weights are scaled by a power of two and rounded up to whole units, so sums are exact
// in any order. The scores that can be a threshold are sorted into entries of (score, units up to
// and including it). Tables take their room from one counter, so the unused rest is never touched.
#pragma once
#include "conformal/ranks.h"
#include "primitives/sort.h"

constexpr int TOTAL_BITS = 60, ROUGH_BITS = 30, BIN_SAMPLES = 64;
constexpr f64 MOST_UNITS = 0x1p62;

// Multiplies by 2^exponent, in two steps because that number may not fit an f64.
struct Scale {
  f64 first, second;
  DEVICE explicit Scale(i64 exponent)
      : first(bit_cast<f64>((1023 + exponent / 2) << 52)),
        second(bit_cast<f64>((1023 + exponent - exponent / 2) << 52)) {}
  DEVICE f64 operator()(f64 weight) const { return weight * first * second; }
  // Rounded up, so that a positive weight breaks a tie however small it is.
  DEVICE f64 whole(f64 weight) const { return larger(ceil((*this)(weight)), weight > 0 ? 1.0 : 0.0); }
  DEVICE u64 units(f64 weight) const { return i64(whole(weight)); }
};

struct Entry {
  f64 score;
  u64 units;
  DEVICE bool operator<(const Entry& other) const { return score < other.score; }
};
struct Table {
  i64 exponent, first, entries;
  u64 total;
};
constexpr int ENTRY_WORDS = 2, TABLE_WORDS = 4;
static_assert(sizeof(Entry) == 8 * ENTRY_WORDS && sizeof(Table) == 8 * TABLE_WORDS);

// The exponent that brings the sum of the weights just under 2^TOTAL_BITS. Null weights are all 1.
OUTLINED i64 weight_exponent(const Team& team, const f64* weights, i64 n, u32& fault) {
  if (!weights) return 0;
  u64 largest = 0;  // as bits, which puts NaN and negative numbers above infinity
  for (i64 i : team.range(n)) largest = larger(largest, bit_cast<u64>(weights[i] + 0.0));
  largest = team.max(largest);
  if (largest >= bit_cast<u64>(infinity())) fault |= BAD_WEIGHT;
  if (fault) return 0;
  const i64 magnitude = largest >> 52 ? i64(largest >> 52) - 1022 : bit_width(largest) - 1074;
  const Scale rough(ROUGH_BITS - magnitude);
  i64 bound = 0;
  for (i64 i : team.range(n)) bound += i32(rough(weights[i])) + 1;
  return ROUGH_BITS - magnitude + TOTAL_BITS - bit_width(team.sum(bound));
}

// Equal bins over the range of a sample. Any rising function would do: it only limits the sorting.
struct Bins {
  f64 low, per_unit;
  DEVICE int operator()(f64 score) const {
    const f64 place = (score - low) * per_unit;
    return smaller(place > 0 ? place : 0, SELECT_BINS - 1.0);
  }
};
template <class T> DEVICE Bins bins_for(const Team& team, const T* scores, i64 n) {
  f64 low = infinity(), high = -infinity();
  for (i64 i : team.range(n ? BIN_SAMPLES : 0)) {
    const f64 score = scores[i * n / BIN_SAMPLES];
    if (!(fabs(score) < infinity())) continue;
    low = smaller(low, score);
    high = larger(high, score);
  }
  low = team.min(low);
  high = team.max(high);
  return {low, low < high ? SELECT_BINS / (high - low) : 0};
}

struct TableScratch {
  u64* bin_units;
  u32* counter;
  Entry *tail, *spare;
  i64 longest;
  DEVICE TableScratch(Arena& fast, Arena& slow, i64 room)
      : bin_units(fast.take<u64>(SELECT_BINS)), counter(fast.take<u32>(1)), tail(slow.take<Entry>(room)),
        spare(slow.take<Entry>(room)), longest(room) {}
};

// The most weight that falls short of the level.
DEVICE u64 units_short(const Table& table, f64 test_weight, u64 level) {
  const Scale scale(table.exponent);
  if (scale(test_weight) < MOST_UNITS) return multiply_high(table.total + scale.units(test_weight), level);
  return smaller((table.total + scale(test_weight)) * ((level + 1.0) * 0x1p-64), MOST_UNITS);
}

// Where the thresholds that will be looked up can lie. A null test weight stands for anywhere.
struct Wanted {
  u64 lowest_level, highest_level;
  const f64* largest_test_weight;

  // The bins that need an order, given the units before each.
  DEVICE Span bins(const Table& table, const u64* before) const {
    if (!largest_test_weight) return {0, SELECT_BINS};
    const u64 least = multiply_high(table.total, lowest_level);
    const u64 most = units_short(table, *largest_test_weight > 0 ? *largest_test_weight : 0, highest_level);
    int first = 0, end = 0;
    for (i64 bin : Team::range(SELECT_BINS)) first += before[bin] <= least, end += before[bin] <= most;
    first = Team::sum(first);
    return {first - 1, Team::sum(end)};
  }
};

// Adds each score's units to its bin. One lane works out a run of bins and units as vectors, then adds them.
template <class T>
OUTLINED void weigh_bins(const T* scores, const f64* weights, i64 n, Scale scale, Bins bin_of, u64* bin_units) {
  constexpr int RUN = ONE_LANE ? 64 : 1;
  Team::fill(bin_units, SELECT_BINS, 0ULL);
  for (i64 run : Team::range(divide_up(n, RUN))) {
    const i64 first = run * RUN, size = smaller<i64>(RUN, n - first);
    int bins[RUN];
    f64 units[RUN];
    for (i64 i = 0; i < size; ++i) bins[i] = bin_of(scores[first + i]);
    for (i64 i = 0; i < size; ++i) units[i] = weights ? scale.whole(weights[first + i]) : 1;
    for (i64 i = 0; i < size; ++i) Team::add(&bin_units[bins[i]], u64(i64(units[i])));
    for (i64 line = 0; weights && line < size; line += 8) prefetch(weights + n + first + line);
  }
  Team::sync();
}

template <class T>
DEVICE void tabulate_segments(const Team& team, const i64* offsets, const T* all_scores, const f64* all_weights,
                              Wanted wanted, TableScratch scratch, Entry* entries, i64* used, Table* tables,
                              u32* faults) {
  u64* bin_units = scratch.bin_units;
  Entry* tail = scratch.tail;
  for (i64 task : team.tasks()) {
    const i64 n = segment(offsets, task).size();
    const T* scores = all_scores + offsets[task];
    const f64* weights = all_weights ? all_weights + offsets[task] : nullptr;
    i64 nans = 0;
    for (i64 i : team.range(n)) nans += scores[i] != scores[i];
    u32 fault = team.any(nans > 0) ? NAN_SCORE : 0;
    const i64 exponent = weight_exponent(team, weights, n, fault);
    if (fault) {
      if (team.leader()) atomic_or(faults, fault), tables[task] = {};
      continue;
    }
    const Scale scale(exponent);
    const auto units = [&](i64 i) { return weights ? scale.units(weights[i]) : 1; };
    const Bins bin_of = bins_for(team, scores, n);
    weigh_bins(scores, weights, n, scale, bin_of, bin_units);
    const u64 total = team.prefix_sums<u64>(
        SELECT_BINS, [&](i64 bin) { return bin_units[bin]; }, [&](i64 bin, u64 before) { bin_units[bin] = before; });

    const Span ordered = wanted.bins({exponent, 0, 0, total}, bin_units);
    const int first_bin = ordered.begin;
    const u32 n_bins = ordered.size();
    const i64 kept = keep_unordered<0>(
        team, scores, {0, n}, [&](T score) { return u32(bin_of(score) - first_bin) < n_bins; },
        [&](i64 i) { return Entry{scores[i], u64(i)}; }, tail, scratch.longest, scratch.counter);
    for (i64 i : team.range(kept)) tail[i].units = units(tail[i].units);
    const Entry* sorted = merge_sort(team, tail, scratch.spare, kept);
    const i64 first = team.broadcast(team.leader() ? atomic_add(used, kept) : 0);
    team.prefix_sums<u64>(
        kept, [&](i64 i) { return sorted[i].units; },
        [&](i64 i, u64 before) {
          entries[first + i] = {sorted[i].score + 0.0, bin_units[first_bin] + before + sorted[i].units};
        });
    if (team.leader()) tables[task] = {exponent, first, kept, total};
  }
}

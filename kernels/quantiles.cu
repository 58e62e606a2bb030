// Order statistics and weighted quantiles of each segment of a ragged array of scores.
//
// A level is a 64-bit binary fraction just below the confidence, chosen so that
// multiply_high(m, level) = ceil(m * confidence) - 1. Scores are f64 or f32: one pointer is null.
//
// Unweighted: a sample brackets the rank, one pass keeps the scores inside the bracket, and radix
// selection finishes on those (Floyd and Rivest, 1975). If the bracket misses, it runs on them all.
//
// Weighted: a segment's weights are scaled by a power of two and rounded up to integers, so sums
// are exact in any order. The scores that can be a threshold are sorted into a table of
// (score, weight up to and including it), which each test point searches.
#include "select.h"
#include "sort.h"

enum Fault { NAN_SCORE = 1, BAD_WEIGHT = 2, BAD_TEST_WEIGHT = 4 };

constexpr i64 FEWEST_TO_SIFT = 512, SCORES_PER_SAMPLE = 32, FEWEST_SAMPLES = 64, SAMPLE_RUN = 8;
constexpr f64 BRACKET_DEVIATIONS = 2.5;

template <class T> struct Sieve {
  T* kept;
  i64 capacity;
  u32* bins;
  DEVICE Sieve(Arena arena, i64 room) : kept(arena.take<T>(room)), capacity(room), bins(arena.take<u32>(SELECT_BINS)) {}
};
template <class T> struct Bracket {
  T low, high;
};
struct Sifted {
  i64 below, inside;
  DEVICE bool holds(i64 rank, i64 capacity) const {
    return inside <= capacity && below <= rank && rank < below + inside;
  }
};

template <class T> DEVICE Bracket<T> bracket_rank(const Team& team, const T* scores, i64 n, i64 rank, Sieve<T> sieve) {
  // Evenly spaced runs, because one score costs as much to fetch as its whole cache line.
  const i64 runs = smaller(larger(n / SCORES_PER_SAMPLE, FEWEST_SAMPLES), sieve.capacity) / SAMPLE_RUN;
  const i64 samples = runs * SAMPLE_RUN, stride = n / samples * SAMPLE_RUN, middle = n / runs / 2;
  const i64 start = middle - u64(scores + middle) / sizeof(T) % SAMPLE_RUN;
  for (i64 i : team.range(samples)) sieve.kept[i] = scores[start + i / SAMPLE_RUN * stride + i % SAMPLE_RUN];
  team.sync();
  const KeyRange range = key_range(team, sieve.kept, samples);
  const f64 share = f64(rank) / n, margin = BRACKET_DEVIATIONS * sqrt(samples * share * (1 - share)) + 1;
  const i64 ranks[2] = {i64(floor(share * samples - margin)), i64(share * samples + margin)};
  T ends[2] = {T(-infinity()), T(infinity())};
  for (int end = 0; end < 2; ++end)
    if (0 <= ranks[end] && ranks[end] < samples)
      ends[end] = select_value(team, sieve.kept, samples, ranks[end], range, sieve.bins);
  return {ends[0], ends[1]};
}

// NaN is neither below nor above, so it is kept and found later.
template <class T>
DEVICE Sifted sift(const Team& team, const T* scores, Span items, Bracket<T> bracket, Sieve<T> sieve) {
  i64 below = 0;
  const auto is_inside = [&](T score) {
    const u64 under = -u64(score < bracket.low), over = -u64(score > bracket.high);
    below -= under;
    return ~(under | over) & 1;
  };
  const auto score = [&](i64 i) { return scores[i]; };
  const i64 inside = keep_unordered(team, scores, items, is_inside, score, sieve.kept, sieve.capacity, sieve.bins);
  return {team.sum(below), inside};
}

// One query is a segment and a level. `extras` counts the test point, where the level's rank does.
struct Queries {
  const i64* offsets;
  const u64* levels;
  const i64* extras;
  i64 n_levels;
  DEVICE Span scores(i64 query) const { return segment(offsets, query / n_levels); }
  DEVICE i64 rank(i64 query) const {
    return multiply_high(scores(query).size() + extras[query % n_levels], levels[query % n_levels]);
  }
};

// The bracketed scores of long segments, gathered by many teams: `capacity` places for each query.
struct Pools {
  void* scores;
  Sifted* counts;
  i64 capacity;
  template <class T> DEVICE T* of(i64 query) const { return (T*)scores + query * capacity; }
};

template <class T>
DEVICE void fill_pools(const Team& team, const T* all_scores, Queries queries, i64 pieces, i64 capacity, Pools pools) {
  const Sieve<T> sieve(team.fast_scratch(), capacity);
  for (i64 task : team.tasks()) {
    const i64 query = task / pieces, n = queries.scores(query).size(), each = divide_up(n, pieces);
    if (n < FEWEST_TO_SIFT) continue;
    const T* scores = all_scores + queries.scores(query).begin;
    const Bracket<T> bracket = bracket_rank(team, scores, n, smaller(queries.rank(query), n - 1), sieve);
    const i64 stop = smaller((task % pieces + 1) * each, n);
    for (i64 first = task % pieces * each; first < stop; first += capacity) {
      const Sifted sifted = sift(team, scores, {first, smaller(first + capacity, stop)}, bracket, sieve);
      i64 place = 0;
      if (team.leader()) {
        atomic_add(&pools.counts[query].below, sifted.below);
        place = atomic_add(&pools.counts[query].inside, sifted.inside);
      }
      place = team.broadcast(place);
      for (i64 i : team.range(smaller(sifted.inside, pools.capacity - place)))
        pools.of<T>(query)[place + i] = sieve.kept[i];
    }
  }
}

KERNEL(pool_candidates, const i64* offsets, const f64* scores, const f32* narrow_scores, const u64* levels,
       const i64* extras, i64 n_levels, i64 capacity, i64 pieces, f64* pools, i64* pool_counts, i64 pool_capacity) {
  const Queries queries{offsets, levels, extras, n_levels};
  const Pools filled{pools, (Sifted*)pool_counts, pool_capacity};
  if (narrow_scores) fill_pools(team, narrow_scores, queries, pieces, capacity, filled);
  else fill_pools(team, scores, queries, pieces, capacity, filled);
}

template <class T>
DEVICE void answer(const Team& team, const T* all_scores, Queries queries, i64 capacity, Pools pools, f64* selected,
                   u32* faults) {
  const Sieve<T> sieve(team.fast_scratch(), capacity);
  for (i64 query : team.tasks()) {
    const T* scores = all_scores + queries.scores(query).begin;
    // A rank past the end still reads the scores, in order to find NaN.
    const i64 n = queries.scores(query).size(), rank = smaller(queries.rank(query), n - 1);
    Sifted candidates{0, n};
    if (pools.counts && pools.counts[query].holds(rank, pools.capacity)) {
      candidates = pools.counts[query];
      scores = pools.of<T>(query);
    } else if (n >= FEWEST_TO_SIFT) {
      const Sifted sifted = sift(team, scores, {0, n}, bracket_rank(team, scores, n, rank, sieve), sieve);
      if (sifted.holds(rank, capacity)) candidates = sifted, scores = sieve.kept;
    }
    const KeyRange range = key_range(team, scores, candidates.inside);
    const f64 score = n ? select_value(team, scores, candidates.inside, rank - candidates.below, range, sieve.bins) : 0;
    if (!team.leader()) continue;
    if (score != score) atomic_or(faults, u32(NAN_SCORE));
    selected[query] = queries.rank(query) < n ? score : infinity();
  }
}

KERNEL(select_ranks, const i64* offsets, const f64* scores, const f32* narrow_scores, const u64* levels,
       const i64* extras, i64 n_levels, i64 capacity, f64* pools, i64* pool_counts, i64 pool_capacity, f64* selected,
       u32* faults) {
  const Queries queries{offsets, levels, extras, n_levels};
  const Pools filled{pools, (Sifted*)pool_counts, pool_capacity};
  if (narrow_scores) answer(team, narrow_scores, queries, capacity, filled, selected, faults);
  else answer(team, scores, queries, capacity, filled, selected, faults);
}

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
  DEVICE u64 units(f64 weight) const { return larger(i64(ceil((*this)(weight))), i64(weight > 0)); }
};

struct Entry {
  f64 score;
  u64 units;
  DEVICE bool operator<(const Entry& other) const { return score < other.score; }
};
struct Table {
  i64 exponent, entries;
  u64 total;
};

// The exponent that brings the sum of the weights just under 2^TOTAL_BITS. Null weights are all 1.
DEVICE i64 weight_exponent(const Team& team, const f64* weights, i64 n, u32& fault) {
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

template <class T>
DEVICE void tabulate_segments(const Team& team, const i64* offsets, const T* all_scores, const f64* all_weights,
                              u64 lowest_level, i64 longest, Entry* entries, Table* tables, u32* faults) {
  Arena fast = team.fast_scratch(), arena = team.scratch();
  u64* bin_units = fast.take<u64>(SELECT_BINS);
  u32* counter = fast.take<u32>(1);
  Entry *tail = arena.take<Entry>(longest), *spare = arena.take<Entry>(longest);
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
    team.fill(bin_units, SELECT_BINS, 0ULL);
    for (i64 i : team.range(n)) team.add(&bin_units[bin_of(scores[i])], units(i));
    team.sync();
    const u64 total = team.prefix_sums<u64>(
        SELECT_BINS, [&](i64 bin) { return bin_units[bin]; }, [&](i64 bin, u64 before) { bin_units[bin] = before; });

    // A test weight only raises a threshold, so the bins under the lowest level need no order.
    int first_bin = 0;
    for (i64 bin : team.range(lowest_level ? SELECT_BINS : 0))
      if (bin_units[bin] <= multiply_high(total, lowest_level)) first_bin = bin;
    first_bin = team.max(first_bin);
    const i64 kept = keep_unordered(
        team, scores, {0, n}, [&](T score) { return bin_of(score) >= first_bin; },
        [&](i64 i) { return Entry{scores[i], u64(i)}; }, tail, longest, counter);
    for (i64 i : team.range(kept)) tail[i].units = units(tail[i].units);
    const Entry* sorted = merge_sort(team, tail, spare, kept);
    team.prefix_sums<u64>(
        kept, [&](i64 i) { return sorted[i].units; },
        [&](i64 i, u64 before) {
          entries[offsets[task] + i] = {sorted[i].score + 0.0, bin_units[first_bin] + before + sorted[i].units};
        });
    if (team.leader()) tables[task] = {exponent, kept, total};
  }
}

// A lowest level of 0 tabulates every score.
KERNEL(tabulate, const i64* offsets, const f64* scores, const f32* narrow_scores, const f64* weights, u64 lowest_level,
       i64 longest, u64* entries, i64* tables, u32* faults) {
  Entry* const filled = (Entry*)entries;
  if (narrow_scores)
    tabulate_segments(team, offsets, narrow_scores, weights, lowest_level, longest, filled, (Table*)tables, faults);
  else tabulate_segments(team, offsets, scores, weights, lowest_level, longest, filled, (Table*)tables, faults);
}

// How many entries are `early`, given that those come first.
template <class Early> DEVICE i64 count_early(const Entry* entries, i64 n, Early early) {
  i64 low = 0;
  for (; n > 1; n -= n / 2) low += n / 2 & -i64(early(entries[low + n / 2 - 1]));
  return low + (n == 1 && early(entries[low]));
}

DEVICE f64 checked_test_weight(const f64* test_weights, i64 test, u32* faults) {
  const f64 weight = test_weights ? test_weights[test] : 1;
  if (weight >= 0) return weight;
  atomic_or(faults, u32(BAD_TEST_WEIGHT));
  return 0;
}

// The most weight that falls short of the level.
DEVICE u64 units_short(const Table& table, f64 test_weight, u64 level) {
  const Scale scale(table.exponent);
  if (scale(test_weight) < MOST_UNITS) return multiply_high(table.total + scale.units(test_weight), level);
  return smaller((table.total + scale(test_weight)) * ((level + 1.0) * 0x1p-64), MOST_UNITS);
}

KERNEL(look_up_thresholds, const i64* offsets, const u64* entries, const i64* tables, const u64* levels, i64 n_levels,
       const f64* test_weights, const i32* test_segments, i64 n_tests, f64* thresholds, u32* faults) {
  for (i64 task : team.tasks())
    for (i64 test : team.range(team.share(task, n_tests))) {
      const Table table = ((const Table*)tables)[test_segments[test]];
      const Entry* sorted = (const Entry*)entries + offsets[test_segments[test]];
      const f64 weight = checked_test_weight(test_weights, test, faults);
      for (i64 level = 0; level < n_levels; ++level) {
        const u64 short_by = units_short(table, weight, levels[level]);
        const i64 place = count_early(sorted, table.entries, [&](Entry entry) { return entry.units <= short_by; });
        thresholds[test * n_levels + level] = place < table.entries ? sorted[place].score : infinity();
      }
    }
}

KERNEL(look_up_p_values, const i64* offsets, const u64* entries, const i64* tables, const f64* test_scores,
       i64 n_candidates, const f64* test_weights, const i32* test_segments, i64 n_tests, f64* p_values, u32* faults) {
  for (i64 task : team.tasks())
    for (i64 item : team.range(team.share(task, n_tests * n_candidates))) {
      const i64 test = item / n_candidates;
      const Table table = ((const Table*)tables)[test_segments[test]];
      const Entry* sorted = (const Entry*)entries + offsets[test_segments[test]];
      const f64 score = test_scores[item], own = Scale(table.exponent)(checked_test_weight(test_weights, test, faults));
      if (score != score) atomic_or(faults, u32(NAN_SCORE));
      const i64 lower = count_early(sorted, table.entries, [&](Entry entry) { return entry.score < score; });
      const u64 at_least = table.total - (lower ? sorted[lower - 1].units : 0);
      p_values[item] = table.total && own < infinity() ? (at_least + own) / (table.total + own) : 1;
    }
}

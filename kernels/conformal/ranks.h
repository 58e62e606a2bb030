// Order statistics of each segment of a ragged array of scores.
//
// A sample brackets the rank, one pass keeps the scores inside the bracket, and selection finishes
// on those (Floyd and Rivest, 1975). If the bracket misses, selection runs on them all.
//
// A level is a 64-bit binary fraction next to the confidence, chosen so that
// multiply_high(m, level) = ceil(m * confidence) - 1.
#pragma once
#include "primitives/select.h"

enum Fault { NAN_SCORE = 1, BAD_WEIGHT = 2, BAD_TEST_WEIGHT = 4 };

constexpr i64 FEWEST_TO_SIFT = 512, SCORES_PER_SAMPLE = 16, FEWEST_SAMPLES = 64, SAMPLE_RUN = 8;
constexpr f64 BRACKET_DEVIATIONS = 2.5;

template <class T> struct Sieve {
  T* kept;
  i64 capacity;
  u32* bins;
  DEVICE Sieve(Arena& arena, i64 room)
      : kept(arena.take<T>(room)), capacity(room), bins(arena.take<u32>(SELECT_BINS)) {}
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

template <class T>
OUTLINED Bracket<T> bracket_rank(const Team& team, const T* scores, i64 n, i64 rank, Sieve<T> sieve) {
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
      ends[end] = select_value(team, sieve.kept, samples, ranks[end], range, sieve.bins, 1);
  return {ends[0], ends[1]};
}

// NaN is neither below nor above, so it is kept and found later.
template <class T>
OUTLINED Sifted sift(const Team& team, const T* scores, Span items, Bracket<T> bracket, Sieve<T> sieve) {
  i64 below = 0;
  const auto is_inside = [&](T score) {
    const u64 under = -u64(score < bracket.low), over = -u64(score > bracket.high);
    below -= under;
    return ~(under | over) & 1;
  };
  const auto score = [&](i64 i) { return scores[i]; };
  const i64 inside =
      keep_unordered<9>(team, scores, items, is_inside, score, sieve.kept, sieve.capacity, sieve.bins);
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
template <class T> struct Pools {
  T* scores;
  Sifted* counts;
  i64 capacity;
  DEVICE T* of(i64 query) const { return scores + query * capacity; }
};

template <class T>
DEVICE void fill_pools(const Team& team, const T* all_scores, Queries queries, i64 pieces, Sieve<T> sieve,
                       Pools<T> pools) {
  for (i64 task : team.tasks()) {
    const i64 query = task / pieces, n = queries.scores(query).size(), each = divide_up(n, pieces);
    if (n < FEWEST_TO_SIFT) continue;
    const T* scores = all_scores + queries.scores(query).begin;
    const Bracket<T> bracket = bracket_rank(team, scores, n, smaller(queries.rank(query), n - 1), sieve);
    const i64 stop = smaller((task % pieces + 1) * each, n);
    for (i64 first = task % pieces * each; first < stop; first += sieve.capacity) {
      const Sifted sifted = sift(team, scores, {first, smaller(first + sieve.capacity, stop)}, bracket, sieve);
      i64 place = 0;
      if (team.leader()) {
        atomic_add(&pools.counts[query].below, sifted.below);
        place = atomic_add(&pools.counts[query].inside, sifted.inside);
      }
      place = team.broadcast(place);
      for (i64 i : team.range(smaller(sifted.inside, pools.capacity - place)))
        pools.of(query)[place + i] = sieve.kept[i];
    }
  }
}

template <class T>
DEVICE f64 answer(const Team& team, const T* all_scores, Queries queries, i64 query, Sieve<T> sieve, Pools<T> pools) {
  const T* scores = all_scores + queries.scores(query).begin;
  // A rank past the end still reads the scores, in order to find NaN.
  const i64 n = queries.scores(query).size(), rank = smaller(queries.rank(query), n - 1);
  Sifted candidates{0, n};
  if (pools.counts && pools.counts[query].holds(rank, pools.capacity)) {
    candidates = pools.counts[query];
    scores = pools.of(query);
  } else if (n >= FEWEST_TO_SIFT) {
    const Sifted sifted = sift(team, scores, {0, n}, bracket_rank(team, scores, n, rank, sieve), sieve);
    if (sifted.holds(rank, sieve.capacity)) candidates = sifted, scores = sieve.kept;
  }
  const KeyRange range = key_range(team, scores, candidates.inside);
  return n ? select_value(team, scores, candidates.inside, rank - candidates.below, range, sieve.bins) : 0;
}

// A task is a run of queries, so that a CPU thread reads its memory in order.
template <class T>
DEVICE void select_scores(const Team& team, const T* scores, Queries queries, i64 n_queries, Sieve<T> sieve,
                          Pools<T> pools, f64 if_empty, f64* selected, u32* faults) {
  for (i64 task : team.tasks()) {
    const Span run = team.share(task, n_queries);
    for (i64 query = run.begin; query < run.end; ++query) {
      const f64 score = answer(team, scores, queries, query, sieve, pools);
      if (team.leader()) {
        if (score != score) atomic_or(faults, u32(NAN_SCORE));
        const i64 n = queries.scores(query).size();
        selected[query] = queries.rank(query) < n ? score : n ? infinity() : if_empty;
      }
      team.sync();
    }
  }
}

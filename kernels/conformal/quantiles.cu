// Conformal thresholds and p-values. ranks.h selects unweighted thresholds. For weighted ones,
// weight_table.h builds one table for each segment, which each test point searches here.
#include "conformal/weight_table.h"

KERNEL(pool_candidates, const i64* offsets, const f64* scores, const u64* levels, const i64* extras, i64 n_levels,
       i64 capacity, i64 pieces, f64* pools, i64* pool_counts, i64 pool_capacity) {
  SCRATCH(const Sieve<f64> sieve(fast, capacity));
  const Queries queries{offsets, levels, extras, n_levels};
  fill_pools(team, scores, queries, pieces, sieve, {pools, (Sifted*)pool_counts, pool_capacity});
}

KERNEL(select_ranks, const i64* offsets, const f64* scores, const u64* levels, const i64* extras, i64 n_levels,
       i64 capacity, f64* pools, i64* pool_counts, i64 pool_capacity, i64 n_queries, f64 if_empty, f64* selected,
       u32* faults) {
  SCRATCH(const Sieve<f64> sieve(fast, capacity));
  const Queries queries{offsets, levels, extras, n_levels};
  select_scores(team, scores, queries, n_queries, sieve, {pools, (Sifted*)pool_counts, pool_capacity}, if_empty,
                selected, faults);
}

KERNEL(tabulate, const i64* offsets, const f64* scores, const f64* weights, u64 lowest_level, u64 highest_level,
       const f64* largest_test_weight, i64 longest, u64* entries, i64* used, i64* tables, u32* faults) {
  SCRATCH(const TableScratch scratch(fast, slow, longest));
  tabulate_segments(team, offsets, scores, weights, {lowest_level, highest_level, largest_test_weight}, scratch,
                    (Entry*)entries, used, (Table*)tables, faults);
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

KERNEL(look_up_thresholds, const u64* entries, const i64* tables, const u64* levels, i64 n_levels,
       const f64* test_weights, const i32* test_segments, i64 n_tests, f64* thresholds, u32* faults) {
  for (i64 task : team.tasks())
    for (i64 test : team.range(team.share(task, n_tests))) {
      const Table table = ((const Table*)tables)[test_segments[test]];
      const Entry* sorted = (const Entry*)entries + table.first;
      const f64 weight = checked_test_weight(test_weights, test, faults);
      for (i64 level = 0; level < n_levels; ++level) {
        const u64 short_by = units_short(table, weight, levels[level]);
        const i64 place = count_early(sorted, table.entries, [&](Entry entry) { return entry.units <= short_by; });
        thresholds[test * n_levels + level] = place < table.entries ? sorted[place].score : infinity();
      }
    }
}

KERNEL(look_up_p_values, const u64* entries, const i64* tables, const f64* test_scores,
       i64 n_candidates, const f64* test_weights, const i32* test_segments, i64 n_tests, f64* p_values, u32* faults) {
  for (i64 task : team.tasks())
    for (i64 item : team.range(team.share(task, n_tests * n_candidates))) {
      const i64 test = item / n_candidates;
      const Table table = ((const Table*)tables)[test_segments[test]];
      const Entry* sorted = (const Entry*)entries + table.first;
      const f64 score = test_scores[item], own = Scale(table.exponent)(checked_test_weight(test_weights, test, faults));
      if (score != score) atomic_or(faults, u32(NAN_SCORE));
      const i64 lower = count_early(sorted, table.entries, [&](Entry entry) { return entry.score < score; });
      const u64 at_least = table.total - (lower ? sorted[lower - 1].units : 0);
      p_values[item] = table.total && own < infinity() ? (at_least + own) / (table.total + own) : 1;
    }
}

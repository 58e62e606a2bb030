// The kernels of quantiles.cu that read scores, for f32. Apart, so that a GPU compiles them only if asked.
#include "conformal/weight_table.h"

KERNEL(pool_candidates, const i64* offsets, const f32* scores, const u64* levels, const i64* extras, i64 n_levels,
       i64 capacity, i64 pieces, f32* pools, i64* pool_counts, i64 pool_capacity) {
  SCRATCH(const Sieve<f32> sieve(fast, capacity));
  const Queries queries{offsets, levels, extras, n_levels};
  fill_pools(team, scores, queries, pieces, sieve, {pools, (Sifted*)pool_counts, pool_capacity});
}

KERNEL(select_ranks, const i64* offsets, const f32* scores, const u64* levels, const i64* extras, i64 n_levels,
       i64 capacity, f32* pools, i64* pool_counts, i64 pool_capacity, i64 n_queries, f64 if_empty, f64* selected,
       u32* faults) {
  SCRATCH(const Sieve<f32> sieve(fast, capacity));
  const Queries queries{offsets, levels, extras, n_levels};
  select_scores(team, scores, queries, n_queries, sieve, {pools, (Sifted*)pool_counts, pool_capacity}, if_empty,
                selected, faults);
}

KERNEL(tabulate, const i64* offsets, const f32* scores, const f64* weights, u64 lowest_level, u64 highest_level,
       const f64* largest_test_weight, i64 longest, u64* entries, i64* used, i64* tables, u32* faults) {
  SCRATCH(const TableScratch scratch(fast, slow, longest));
  tabulate_segments(team, offsets, scores, weights, {lowest_level, highest_level, largest_test_weight}, scratch,
                    (Entry*)entries, used, (Table*)tables, faults);
}

// Waves in which each node nominates only its r referrals, with each replicate's own tie-breaks.
//
// Only the rows that a search expands are ranked. search.h and ranking.h have the methods.
// Ranking takes many registers and long to compile, so this is kept apart from waves.cu.
#include "graph/ranking.h"
#include "graph/search.h"

KERNEL(search, const i64* indptr, const i32* indices, const f64* weights, i64 r, u64 seed, i64 first_replicate,
       i64 n_nodes, const i64* seed_offsets, const i32* seeds, i64 first_wave, i64 last_wave, i64 parts,
       i64 queue_size, i64 n_planes, u64* found) {
  SCRATCH(RankingScratch* ranking = fast.take_per_squad<RankingScratch>(1);
          const SearchScratch scratch(fast, slow, n_nodes, queue_size));
  auto refer = [&](i64 sample, i32 node, bool into_last, auto visit) {
    const SparseRow row(indptr, indices, weights, node);
    const Stream stream = Stream(seed, first_replicate + sample).part(node);
    for_referrals(row, r, stream, *ranking, [&](i64 entry, i64) { visit(row.neighbour(entry), into_last); });
  };
  const Search search = {seed_offsets, seeds, first_wave, last_wave, parts, n_planes, found, nullptr, nullptr};
  search_waves(team, search, scratch, refer);
}

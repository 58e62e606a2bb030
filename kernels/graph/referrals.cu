// The referral graph: each node's r heaviest out-edges, one squad to a row.
//
// The output is compressed sparse rows whose offsets are known in advance, min(r, degree) a row.
// ranking.h has the method.
#include "graph/ranking.h"

template <class RowOf>
DEVICE void refer_rows(const Team& team, i64 n_nodes, i64 r, Stream stream, RowOf row_of, RankingScratch& scratch,
                       const i64* offsets, i32* referred, f64* referred_weights) {
  for (i64 task : team.tasks())
    for (i64 node : team.by_squad(team.share(task, n_nodes))) {
      const auto row = row_of(node);
      const i64 first = offsets[node];
      for_referrals(row, r, stream.part(node), scratch, [&](i64 entry, i64 place) {
        referred[first + place] = row.neighbour(entry);
        if (referred_weights) referred_weights[first + place] = row.weight(entry);
      });
    }
}

KERNEL(refer_sparse, const i64* indptr, const i32* indices, const f64* weights, i64 n_nodes, i64 r, u64 seed,
       i64 first_replicate, const i64* offsets, i32* referred, f64* referred_weights) {
  SCRATCH(RankingScratch* scratch = fast.take_per_squad<RankingScratch>(1));
  auto row_of = [=](i64 node) { return SparseRow(indptr, indices, weights, node); };
  refer_rows(team, n_nodes, r, Stream(seed, first_replicate), row_of, *scratch, offsets, referred, referred_weights);
}

KERNEL(refer_dense, const f64* scores, i64 n_nodes, i64 r, u64 seed, i64 first_replicate, const i64* offsets,
       i32* referred, f64* referred_weights) {
  SCRATCH(RankingScratch* scratch = fast.take_per_squad<RankingScratch>(1));
  auto row_of = [=](i64 node) { return DenseRow{scores + node * n_nodes, node, n_nodes - 1}; };
  refer_rows(team, n_nodes, r, Stream(seed, first_replicate), row_of, *scratch, offsets, referred, referred_weights);
}

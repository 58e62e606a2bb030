// The leading eigenpairs of small subgraphs, each by one team that holds its dense adjacency matrix.
#include "embedding/symmetric.h"

// `eigenvalues` is (subgraphs, d) and `vectors` is (d, n_members). Both start as zeros.
KERNEL(decompose, const i64* chosen, const i64* offsets, const i64* indptr, const i32* indices, const u32* keys,
       u64 seed, i64 most_rows, i64 d, i64 positive, f64 tie, i64 n_members, f64* eigenvalues, f64* vectors) {
  SCRATCH(SymmetricEigen eigen(fast, slow, most_rows, smaller(d, most_rows)));
  for (i64 task : team.tasks()) {
    const Span members = segment(offsets, chosen[task]);
    const i64 n = eigen.n = members.size(), count = smaller(d, n);
    team.fill(eigen.matrix, n * n, 0.0);
    for (i64 row : team.range(n))
      for (i64 arc = indptr[members.begin + row]; arc < indptr[members.begin + row + 1]; ++arc)
        eigen.matrix[row * n + indices[arc]] = 1;
    eigen.find_values(count, positive, tie);

    const i64 rank = count_nonzero(eigen.values, count, positive, tie);
    for (i64 j = 0; j < rank; ++j)
      for (i64 row : team.range(n)) eigen.vectors[j * n + row] = start_entry(seed, j, keys[members.begin + row]);
    team.sync();
    eigen.aim_vectors(rank);
    eigen.find_vectors(rank, tie);
    for (i64 j : team.range(rank)) eigenvalues[chosen[task] * d + j] = eigen.values[j];
    for (i64 j = 0; j < rank; ++j)
      for (i64 row : team.range(n)) vectors[j * n_members + members.begin + row] = eigen.vectors[j * n + row];
  }
}

// Weak components by a concurrent union-find, after Jaiganesh and Burtscher's ECL-CC (2018).
//
// A node's parent is never larger than the node, so whatever the order of the unions, each
// tree's root is the smallest node of its component.
#include "primitives/team.h"

// Halves the path on the way. Parents only fall, so a stale read still leads to the root.
DEVICE i32 find_root(i32* parents, i32 node) {
  for (i32 parent = atomic_load(&parents[node]); parent != node; parent = atomic_load(&parents[node])) {
    const i32 above = atomic_load(&parents[parent]);
    if (above != parent) atomic_min(&parents[node], above);
    node = above;
  }
  return node;
}

DEVICE void unite(i32* parents, i32 first, i32 second) {
  for (;;) {
    first = find_root(parents, first);
    second = find_root(parents, second);
    const i32 high = larger(first, second);
    if (first == second || atomic_cas(&parents[high], high, smaller(first, second)) == high) return;
  }
}

// Tasks share the arcs, not the rows, so that a hub is spread over teams.
KERNEL(unite_arcs, const i64* indptr, const i32* indices, i64 n_nodes, i64 directed, i32* parents) {
  for (i64 task : team.tasks()) {
    const Span arcs = team.share(task, indptr[n_nodes]);
    i64 row = segment_of(indptr, n_nodes, arcs.begin);
    for (i64 arc : team.range(arcs)) {
      while (indptr[row + 1] <= arc) ++row;
      const i32 column = indices[arc];
      if (!directed && column > row) continue;
      if (atomic_load(&parents[row]) != atomic_load(&parents[column])) unite(parents, row, column);
    }
  }
}

KERNEL(label_roots, i32* parents, i64 n_nodes, i32* labels) {
  for (i64 task : team.tasks())
    for (i64 node : team.range(team.share(task, n_nodes))) labels[node] = find_root(parents, node);
}

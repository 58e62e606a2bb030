// Whether pairs of nodes are edges, by binary search in the sorted rows.
#include "primitives/team.h"

KERNEL(find_edges, const i64* indptr, const i32* indices, const i32* sources, const i32* targets, i64 n_pairs,
       u8* found) {
  for (i64 task : team.tasks())
    for (i64 pair : team.range(team.share(task, n_pairs))) {
      Span left = segment(indptr, sources[pair]);
      while (left.size() > 1) {
        const i64 middle = left.begin + left.size() / 2;
        (indices[middle] <= targets[pair] ? left.begin : left.end) = middle;
      }
      found[pair] = left.size() && indices[left.begin] == targets[pair];
    }
}

// Gathers rows of a dense or a sparse matrix into some columns of a fold's rows.
#include "primitives/team.h"

// The rows to take: nodes, or positions that count round a matrix which holds one period of a batch.
struct Picks {
  const i32* nodes;
  const i64* positions;
  i64 height;

  DEVICE i64 operator[](i64 row) const {
    if (nodes) return nodes[row];
    return positions[row] < height ? positions[row] : positions[row] % height;
  }
};

KERNEL(gather_dense, const i32* nodes, const i64* positions, i64 n_rows, const f64* values, i64 height, i64 width,
       f64* rows, i64 stride, i64 first_column) {
  constexpr i64 LOOK_AHEAD = 48;
  const Picks picks{nodes, positions, height};
  for (i64 task : team.tasks())
    for (i64 row : team.range(team.share(task, n_rows))) {
      if (nodes) {
        const f64* coming = values + nodes[smaller(row + LOOK_AHEAD, n_rows - 1)] * width;
        prefetch(coming);
        prefetch(coming + width - 1);
      }
      const f64* own = values + picks[row] * width;
      for (i64 column = 0; column < width; ++column) rows[row * stride + first_column + column] = own[column];
    }
}

// A row's entries have distinct columns.
KERNEL(gather_sparse, const i32* nodes, const i64* positions, i64 n_rows, const i64* indptr, const i32* indices,
       const f64* values, i64 height, i64 width, f64* rows, i64 stride, i64 first_column) {
  const Picks picks{nodes, positions, height};
  for (i64 task : team.tasks())
    for (i64 row : team.by_squad(team.share(task, n_rows))) {
      f64* own = rows + row * stride + first_column;
      Squad::fill(own, width, 0.0);
      for (i64 entry : Squad::range(segment(indptr, picks[row]))) own[indices[entry]] = values[entry];
    }
}

// `width` entries of each row of a sparse matrix, whose columns rise within a row.
KERNEL(find_entries, const i32* nodes, i64 n_rows, const i64* columns, i64 width, const i64* indptr, const i32* indices,
       const f64* values, f64* found) {
  for (i64 task : team.tasks())
    for (i64 item : team.range(team.share(task, n_rows * width))) {
      Span left = segment(indptr, nodes[item / width]);
      while (left.size() > 1) {
        const i64 middle = (left.begin + left.end) / 2;
        (indices[middle] <= columns[item] ? left.begin : left.end) = middle;
      }
      found[item] = left.size() && indices[left.begin] == columns[item] ? values[left.begin] : 0;
    }
}

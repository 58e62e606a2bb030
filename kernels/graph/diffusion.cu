// Means over neighbours, which are the steps of a diffusion, for a batch of fields on one graph.
//
// A field has `width` f32 columns for each node, so that an arc costs one cache line for up to 16 of them.
// Sums are f64, so the targets' different orders of summation all but never show.
#include "primitives/team.h"
#include "primitives/vectors.h"

constexpr i64 ROWS_PER_TASK = 64;

template <int COLUMNS>
DEVICE void average_columns(const i32* indices, Span arcs, const f32* field, i64 width, f32* means) {
  f64 sums[COLUMNS] = {};
  if constexpr (ONE_LANE && COLUMNS > 4) {
    // The size depends on COLUMNS so that a GPU's compiler never looks at the type.
    using Four = typename Entries<f64, ONE_LANE && COLUMNS ? 4 : 1>::Type;
    Four fours[COLUMNS / 4] = {};
    for (i64 arc : Squad::range(arcs)) {
      const f32* values = field + indices[arc] * width;
      for (int k = 0; k < COLUMNS; k += 4) fours[k / 4] += Four{values[k], values[k + 1], values[k + 2], values[k + 3]};
    }
    for (int k = 0; k < COLUMNS; ++k) sums[k] = fours[k / 4][k % 4];
  } else {
    for (i64 arc : Squad::range(arcs)) {
      const f32* values = field + indices[arc] * width;
      for (int k = 0; k < COLUMNS; ++k) sums[k] += values[k];
    }
  }
  const f64 share = 1.0 / larger(arcs.size(), 1LL);
  for (int k = 0; k < COLUMNS; ++k) sums[k] = Squad::sum(sums[k]);
  if (Squad::leader())
    for (int k = 0; k < COLUMNS; ++k) means[k] = sums[k] * share;
}

// The rows are `nodes`, with a segment for each field, or without them every row of the ties for every field.
// A row without neighbours gets 0.
KERNEL(neighbor_means, const i64* indptr, const i32* indices, const f32* fields, i64 n_fields, i64 height, i64 width,
       const i64* offsets, const i32* nodes, i64 n_rows, f32* means) {
  const i64 n_tied = n_rows / larger(n_fields, 1LL);
  for (i64 task : team.tasks())
    for (i64 row : team.by_squad(team.share(task, n_rows))) {
      const i64 owner = n_fields == 1 ? 0 : nodes ? segment_of(offsets, n_fields, row) : row / n_tied;
      const Span arcs = segment(indptr, nodes ? nodes[row] : row - owner * n_tied);
      const f32* field = fields + owner * height * width;
      f32* own = means + row * width;
      i64 k = 0;
      for (; k + 16 <= width; k += 16) average_columns<16>(indices, arcs, field + k, width, own + k);
      for (; k + 8 <= width; k += 8) average_columns<8>(indices, arcs, field + k, width, own + k);
      for (; k + 4 <= width; k += 4) average_columns<4>(indices, arcs, field + k, width, own + k);
      // Doing a few columns again is cheaper than a pass for each that is left.
      if (k > 0 && k + 1 < width) average_columns<4>(indices, arcs, field + width - 4, width, own + width - 4), k = width;
      for (; k < width; ++k) average_columns<1>(indices, arcs, field + k, width, own + k);
    }
}

// One task for each field and part, which has columns of its own. It adds the part's sources to those columns:
// at their nodes, or with `to_neighbors` as the mean over neighbours would spread them on an undirected graph.
// That visits only the sources' arcs. Sources take turns, so no two lanes meet.
KERNEL(add_sources, const i64* indptr, const i32* indices, const i64* offsets, const i32* nodes, const i32* parts,
       const f32* values, i64 n_parts, i64 part_width, i64 height, i64 to_neighbors, f32* fields) {
  const i64 width = n_parts * part_width;
  for (i64 task : team.tasks()) {
    const Span sources = segment(offsets, task / n_parts);
    const i64 part = task % n_parts;
    f32* field = fields + task / n_parts * height * width + part * part_width;
    for (i64 source = sources.begin; source < sources.end; ++source) {
      if (parts[source] != part) continue;
      const i64 node = nodes[source];
      for (i64 arc : team.range(to_neighbors ? segment(indptr, node) : Span{0, 1})) {
        const i64 reached = to_neighbors ? indices[arc] : node;
        const f32 share = to_neighbors ? 1.0f / f32(segment(indptr, reached).size()) : 1.0f;
        for (i64 k = 0; k < part_width; ++k) field[reached * width + k] += share * values[source * part_width + k];
      }
      team.sync();
    }
  }
}

// Each row of `totals` is the sum of the row's parts, without the one that `skipped` names.
KERNEL(sum_parts, const f32* values, i64 n_rows, i64 n_parts, i64 part_width, const i32* skipped, f32* totals) {
  for (i64 task : team.tasks())
    for (i64 row : team.range(team.share(task, n_rows)))
      for (i64 k = 0; k < part_width; ++k) {
        f32 total = 0;
        for (i64 part = 0; part < n_parts; ++part)
          if (!skipped || skipped[row] != part) total += values[(row * n_parts + part) * part_width + k];
        totals[row * part_width + k] = total;
      }
}

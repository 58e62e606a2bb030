// Predicts from forests. A task bins a tile of one replicate's rows, then sends it down each tree.
//
// A row adds up its trees in their order, so results do not depend on the team. Quantiles are those
// of the targets that a row's leaves drew (Meinshausen, 2006). forest.h has the layout of a tree.
#include "models/forest.h"
#include "primitives/select.h"

// As many rows as bins, so a fork's test without its threshold is the offset of its feature.
constexpr int TILE_ROWS = MAX_BINS;

// Calls visit(row, leaf slot) for each row of a tile. One lane hides the latency of its loads by
// following several rows at a time; rows past the last one follow whatever the tile holds.
template <class Visit> DEVICE void descend(const Fork* forks, const u8* tile, int n_rows, Visit visit) {
  constexpr int TOGETHER = ONE_LANE ? 8 : 1;
  for (int first = Team::lane() * TOGETHER; first < n_rows; first += Team::size() * TOGETHER) {
    const u8* bins = tile + first;
    const auto child = [&](u32 node, int row) {
      const Fork fork = forks[node];
      return fork.left + (bins[u64(fork.test & ~(MAX_BINS - 1)) + row] > u8(fork.test));
    };
    u32 nodes[TOGETHER] = {};
    for (u32 moved = 1; moved;) {
      moved = 0;
      for (int row = 0; row < TOGETHER; ++row) nodes[row] = child(nodes[row], row);
      for (int row = 0; row < TOGETHER; ++row) nodes[row] = child(nodes[row], row);
      for (int row = 0; row < TOGETHER; ++row) moved |= forks[nodes[row]].left ^ nodes[row];
    }
    for (int row = 0; row < TOGETHER; ++row)
      if (first + row < n_rows) visit(first + row, nodes[row] / 2);
  }
}

struct Tile {
  i64 replicate, first_row;
  int n_rows;

  DEVICE Tile(const i64* offsets, const i64* tile_offsets, i64 n_replicates, i64 task)
      : replicate(segment_of(tile_offsets, n_replicates, task)),
        first_row(offsets[replicate] + (task - tile_offsets[replicate]) * TILE_ROWS),
        n_rows(smaller<i64>(offsets[replicate + 1] - first_row, TILE_ROWS)) {}

  DEVICE void bin(const f64* features, i64 n_features, const i64* edge_offsets, const f64* edges, u8* bins) const {
    for (i64 feature = 0; feature < n_features; ++feature) {
      const Edges own(edges, edge_offsets, replicate, n_features, feature);
      for (i64 row : Team::range(n_rows))
        bins[feature * TILE_ROWS + row] = own.bin_of(features[(first_row + row) * n_features + feature]);
    }
    Team::sync();
  }
};

// Even a leaf reads a bin, of the first feature.
DEVICE i64 tile_bins(i64 n_features) { return larger(n_features, 1LL) * TILE_ROWS; }

// The mean of each row's leaves, which hold `width` values each.
KERNEL(average_leaves, const i64* offsets, const i64* tile_offsets, i64 n_replicates, const f64* features,
       i64 n_features, const i64* edge_offsets, const f64* edges, i64 n_trees, const i64* slot_offsets,
       const u64* forks, const f64* leaves, i64 width, f64* means) {
  SCRATCH(u8* bins = fast.take<u8>(tile_bins(n_features)); f64* sums = fast.take<f64>(TILE_ROWS * width));
  team.fill(bins, tile_bins(n_features), u8(0));
  for (i64 task : team.tasks()) {
    const Tile tile(offsets, tile_offsets, n_replicates, task);
    team.fill(sums, tile.n_rows * width, 0.0);
    tile.bin(features, n_features, edge_offsets, edges, bins);
    for (i64 tree = 0; tree < n_trees; ++tree) {
      const i64 first_slot = slot_offsets[tile.replicate * n_trees + tree];
      descend((const Fork*)forks + 2 * first_slot, bins, tile.n_rows, [&](int row, i64 slot) {
        const f64* values = leaves + (first_slot + slot) * width;
        sums[row] += values[0];
        for (i64 column = 1; column < width; ++column) sums[column * tile.n_rows + row] += values[column];
      });
    }
    team.sync();
    for (i64 i : team.range(tile.n_rows * width))
      means[tile.first_row * width + i] = sums[i % width * tile.n_rows + i / width] / n_trees;
  }
}

// For each training row, the mean over the trees whose bag lacks it, or over all if there is none.
KERNEL(average_out_of_bag, const i64* offsets, const i64* tile_offsets, i64 n_replicates, const f64* features,
       i64 n_features, const i64* edge_offsets, const f64* edges, i64 n_trees, const i64* slot_offsets,
       const u64* forks, const f64* leaves, i64 bootstrap, u64 seed, i64 first_replicate, f64* means) {
  SCRATCH(u8* bins = fast.take<u8>(tile_bins(n_features));
          f64* sums = fast.take<f64>(2 * TILE_ROWS);  // out of the bag, in it
          i32* n_in_bag = fast.take<i32>(TILE_ROWS));
  team.fill(bins, tile_bins(n_features), u8(0));
  for (i64 task : team.tasks()) {
    const Tile tile(offsets, tile_offsets, n_replicates, task);
    const Span rows = segment(offsets, tile.replicate);
    team.fill(sums, 2 * TILE_ROWS, 0.0);
    team.fill(n_in_bag, TILE_ROWS, 0);
    tile.bin(features, n_features, edge_offsets, edges, bins);
    for (i64 tree = 0; tree < n_trees; ++tree) {
      const i64 first_slot = slot_offsets[tile.replicate * n_trees + tree];
      const Bag bag(Stream(seed, first_replicate + tile.replicate).part(tree), rows.size(), bootstrap);
      descend((const Fork*)forks + 2 * first_slot, bins, tile.n_rows, [&](int row, i64 slot) {
        const bool in_bag = bag.has(tile.first_row - rows.begin + row);
        sums[2 * row + in_bag] += leaves[first_slot + slot];
        n_in_bag[row] += in_bag;
      });
    }
    team.sync();
    for (i64 row : team.range(tile.n_rows)) {
      const i64 n_out = n_trees - n_in_bag[row];
      means[tile.first_row + row] = n_out ? sums[2 * row] / n_out : sums[2 * row + 1] / n_trees;
    }
  }
}

// The targets of the given 0-based ranks among the `width` draws of each of a row's leaves.
KERNEL(select_from_leaves, const i64* offsets, const i64* tile_offsets, i64 n_replicates, const f64* features,
       i64 n_features, const i64* edge_offsets, const f64* edges, i64 n_trees, const i64* slot_offsets,
       const u64* forks, const f64* leaves, i64 width, const i64* ranks, i64 n_ranks, f64* quantiles) {
  SCRATCH(u8* bins = fast.take<u8>(tile_bins(n_features)); const i64 n_keys = n_trees * width;
          u32* counts = fast.take_per_squad<u32>(SELECT_BINS); u64* keys = fast.take_per_squad<u64>(n_keys);
          u32* slots = slow.take<u32>(TILE_ROWS * n_trees));
  team.fill(bins, tile_bins(n_features), u8(0));
  for (i64 task : team.tasks()) {
    const Tile tile(offsets, tile_offsets, n_replicates, task);
    const i64* first_slots = slot_offsets + tile.replicate * n_trees;
    tile.bin(features, n_features, edge_offsets, edges, bins);
    for (i64 tree = 0; tree < n_trees; ++tree)
      descend((const Fork*)forks + 2 * first_slots[tree], bins, tile.n_rows,
              [&](int row, u32 slot) { slots[row * n_trees + tree] = slot; });
    team.sync();
    for (i64 row : team.by_squad({0, tile.n_rows})) {
      u64 low = ~0ULL, high = 0;
      for (i64 tree : Squad::range(n_trees))
        for (i64 draw = 0; draw < width; ++draw) {
          const u64 key = ordered_key(leaves[(first_slots[tree] + slots[row * n_trees + tree]) * width + draw]);
          keys[tree * width + draw] = key;
          low = smaller(low, key);
          high = larger(high, key);
        }
      low = Squad::min(low);
      high = Squad::max(high);
      for (i64 level = 0; level < n_ranks; ++level) {
        const u64 key = select_key(Squad(), n_keys, ranks[level], [&](i64 i) { return keys[i]; }, counts, low, high);
        if (Squad::leader()) quantiles[(tile.first_row + row) * n_ranks + level] = key_value(key);
      }
    }
  }
}

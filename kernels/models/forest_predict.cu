// Predicts from forests. A task bins a tile of one replicate's rows, then sends it down each tree.
//
// A row adds up its trees in their order, so results do not depend on the team. Quantiles are those
// of the targets that a row's leaves drew (Meinshausen, 2006). forest.h has the layout of a tree.
#include "models/forest_sets.h"
#include "primitives/prefetch.h"
#include "primitives/radix.h"
#include "primitives/select.h"

// A tile's bins, and where its rows have come to in one tree. The bins lie in strips of as many rows as there are
// bins, feature by feature. So a fork's test without its threshold is the offset of its feature.
struct Descents {
  struct Walker {
    u32 row, node;
  };
  i64 strip_bins;
  u8* bins;
  u32* nodes;
  Walker* walkers;
  RowSets sets;

  // Even a leaf reads a bin, of the first feature.
  DEVICE Descents(Arena& fast, Arena& slow, i64 tile_rows, i64 n_features, bool by_sets)
      : strip_bins(larger(n_features, 1LL) * STRIP_ROWS),
        bins(fast.take<u8>(tile_rows / STRIP_ROWS * strip_bins)),
        nodes(fast.take<u32>(STRIP_ROWS)),
        walkers(fast.take<Walker>(STRIP_ROWS)),
        sets(slow, by_sets ? tile_rows / STRIP_ROWS : 0, n_features) {}

  DEVICE static u32 child(const Fork* forks, u32 node, const u8* own_bins) {
    const Fork fork = forks[node];
    return fork.left + (own_bins[fork.test & ~(MAX_BINS - 1)] > u8(fork.test));
  }

  // One lane takes a group of rows down a few levels in registers, so that their loads overlap and no branch
  // depends on a depth. Rows that have not reached a leaf are then grouped anew.
  OUTLINED static void descend_together(const Fork* forks, const u8* strip, u32 n_rows, Walker* walkers, u32* nodes) {
    constexpr u32 GROUP = 8, FIRST_LEVELS = 8, LEVELS = 4;
    u32 kept = 0;
    const auto advance = [&](u32 count, u32 levels, auto row_of, auto node_of) {
      u32 at[GROUP], rows[GROUP];
      bool forked[GROUP];
      for (u32 k = 0; k < GROUP; ++k) at[k] = node_of(k), rows[k] = row_of(k);
      for (u32 level = 0; level < levels; ++level)
        for (u32 k = 0; k < GROUP; ++k) at[k] = child(forks, at[k], strip + rows[k]);
      for (u32 k = 0; k < GROUP; ++k) forked[k] = forks[at[k]].left != at[k];
      for (u32 k = 0; k < GROUP && k < count; ++k)
        nodes[rows[k]] = at[k], walkers[kept] = {rows[k], at[k]}, kept += forked[k];
    };
    u32 first = 0;
    for (; first + GROUP <= n_rows; first += GROUP)
      advance(GROUP, FIRST_LEVELS, [&](u32 k) { return first + k; }, [](u32) { return 0u; });
    for (; first < n_rows; ++first) walkers[kept++] = {first, 0};
    while (const u32 left = kept) {
      const auto own = [&](u32 k) { return walkers[smaller(first + k, left - 1)]; };
      for (first = kept = 0; first < left; first += GROUP)
        advance(left - first, LEVELS, [&](u32 k) { return own(k).row; }, [&](u32 k) { return own(k).node; });
    }
  }

  // Calls visit(row, leaf slot) for each row of the tile.
  template <class Visit, class Word = u16>
  DEVICE void descend(const u64* all_forks, Span slots, i64 n_rows, Visit visit) const {
    const Fork* forks = (const Fork*)all_forks + 2 * slots.begin;
    if constexpr (ONE_LANE)
      if (sets.repay(n_rows, slots.size())) {
        const int n_steps = sets.plan(forks, slots.size());
        for (i64 first = 0; first < n_rows; first += STRIP_ROWS) {
          Word found[STRIP_ROWS];
          sets.find_slots(first / STRIP_ROWS, n_steps, slots.size(), found);
          for (i64 row = 0; row < smaller<i64>(STRIP_ROWS, n_rows - first); ++row) visit(first + row, found[row]);
        }
        return;
      }
    for (i64 first = 0; first < n_rows; first += STRIP_ROWS) {
      const u8* strip = bins + first / STRIP_ROWS * strip_bins;
      const i64 size = smaller<i64>(STRIP_ROWS, n_rows - first);
      if (ONE_LANE) descend_together(forks, strip, size, walkers, nodes);
      for (i64 row : Team::range(size)) {
        u32 node = ONE_LANE ? nodes[row] : 0;
        for (u32 last = ~0u; !ONE_LANE && node != last;) last = node, node = child(forks, node, strip + row);
        visit(first + row, node / 2);
      }
    }
  }
};

struct Tile {
  i64 replicate, first_row, n_rows;

  DEVICE Tile(const i64* offsets, const i64* tile_offsets, i64 n_replicates, i64 tile_rows, i64 task)
      : replicate(segment_of(tile_offsets, n_replicates, task)),
        first_row(offsets[replicate] + (task - tile_offsets[replicate]) * tile_rows),
        n_rows(smaller(offsets[replicate + 1] - first_row, tile_rows)) {}

  template <class Word = u16>
  DEVICE void bin(const f64* features, i64 n_features, const i64* edge_offsets, const f64* edges,
                  const Descents& into) const {
    for (i64 first = 0; first < n_rows; first += STRIP_ROWS) {
      u8* strip = into.bins + first / STRIP_ROWS * into.strip_bins;
      const i64 size = smaller<i64>(STRIP_ROWS, n_rows - first);
      const f64* rows = features + (first_row + first) * n_features;
      for (i64 row : Team::range(n_features ? 0 : STRIP_ROWS)) strip[row] = 0;
      for (i64 feature = 0; feature < n_features; ++feature)
        Edges(edges, edge_offsets, replicate, n_features, feature)
            .bin_all(rows + feature, n_features, size, strip + feature * STRIP_ROWS);
      if constexpr (ONE_LANE)
        if (into.sets.repay(n_rows, 1)) into.sets.load<Word>(first / STRIP_ROWS, strip, size);
    }
    Team::sync();
  }
};

// Puts a tile's rows in the order of their leaves in one tree. Those of a strip are then alike, so they take
// few paths down every tree, and a tree that outgrows the cache is read about once.
struct Likeness {
  i64* counts;
  u16* regions;
  u32* rows;  // at each place
  u8* bins;

  // With no rows, it takes no room.
  DEVICE Likeness(Arena& slow, i64 n_rows, i64 n_features)
      : counts(slow.take_per_squad<i64>(n_rows ? RADIX_BINS : 0, 0)),
        regions(slow.take<u16>(n_rows)),
        rows(slow.take<u32>(n_rows)),
        bins(slow.take<u8>(n_rows * larger(n_features, 1LL))) {}

  OUTLINED void sort(Descents& descents, const u64* forks, Span slots, i64 n_rows) {
    const int shift = larger(bit_width(slots.size()) - RADIX_BITS, 0);
    descents.descend(forks, slots, n_rows, [&](i64 row, u32 slot) { regions[row] = slot >> shift; });
    Team::sync();
    radix_pass(n_rows, [&](i64 row) { return regions[row]; }, [&](i64 row, i64 place) { rows[place] = row; }, counts);
    for (i64 first = 0; first < descents.strip_bins; first += STRIP_ROWS) {
      const auto at = [&](u64 row) { return row / STRIP_ROWS * descents.strip_bins + first + row % STRIP_ROWS; };
      for (i64 place : Team::range(n_rows)) bins[at(place)] = descents.bins[at(rows[place])];
    }
    Team::sync();
    descents.bins = bins;
  }
};

// The mean of each row's leaves, which hold `width` values each. `sorts` and `by_sets` exclude each other.
KERNEL(average_leaves, const i64* offsets, const i64* tile_offsets, i64 n_replicates, i64 tile_rows,
       i64 by_sets, const f64* features, i64 n_features, const i64* edge_offsets, const f64* edges, i64 n_trees,
       const i64* slot_offsets, const u64* forks, const f64* leaves, i64 width, i64 sorts, f64* means) {
  SCRATCH(const Descents unsorted(fast, slow, tile_rows, n_features, by_sets);
          Likeness likeness(slow, sorts ? tile_rows : 0, n_features);
          f64* sums = fast.take<f64>(tile_rows * width));
  for (i64 task : team.tasks()) {
    const Tile tile(offsets, tile_offsets, n_replicates, tile_rows, task);
    team.fill(sums, tile.n_rows * width, 0.0);
    Descents descents = unsorted;
    tile.bin(features, n_features, edge_offsets, edges, descents);
    if (sorts) likeness.sort(descents, forks, segment(slot_offsets, tile.replicate * n_trees), tile.n_rows);
    for (i64 tree = 0; tree < n_trees; ++tree) {
      const Span slots = segment(slot_offsets, tile.replicate * n_trees + tree);
      const f64* own = leaves + slots.begin * width;
      if (sorts && tile.n_rows >= slots.size())
        prefetch_all(own, slots.size() * width), prefetch_all(forks + 2 * slots.begin, 2 * slots.size());
      if (width == 1)
        descents.descend(forks, slots, tile.n_rows, [&](i64 row, i64 slot) { sums[row] += own[slot]; });
      else
        descents.descend(forks, slots, tile.n_rows, [&](i64 row, i64 slot) {
          for (i64 column = 0; column < width; ++column)
            sums[column * tile.n_rows + row] += own[slot * width + column];
        });
    }
    team.sync();
    for (i64 column = 0; column < width; ++column)
      for (i64 place : team.range(tile.n_rows)) {
        const i64 row = tile.first_row + (sorts ? likeness.rows[place] : place);
        means[row * width + column] = sums[column * tile.n_rows + place] / n_trees;
      }
  }
}

// For each training row, the mean over the trees whose bag lacks it, or over all if there is none.
KERNEL(average_out_of_bag, const i64* offsets, const i64* tile_offsets, i64 n_replicates, i64 tile_rows,
       i64 by_sets, const f64* features, i64 n_features, const i64* edge_offsets, const f64* edges, i64 n_trees,
       const i64* slot_offsets, const u64* forks, const f64* leaves, i64 bootstrap, u64 seed, i64 first_replicate,
       f64* means) {
  SCRATCH(const Descents descents(fast, slow, tile_rows, n_features, by_sets);
          f64* sums = fast.take<f64>(2 * tile_rows);  // out of the bag, in it
          i32* n_in_bag = fast.take<i32>(tile_rows));
  for (i64 task : team.tasks()) {
    const Tile tile(offsets, tile_offsets, n_replicates, tile_rows, task);
    const Span rows = segment(offsets, tile.replicate);
    team.fill(sums, 2 * tile.n_rows, 0.0);
    team.fill(n_in_bag, tile.n_rows, 0);
    tile.bin(features, n_features, edge_offsets, edges, descents);
    for (i64 tree = 0; tree < n_trees; ++tree) {
      const Span slots = segment(slot_offsets, tile.replicate * n_trees + tree);
      const Bag bag(Stream(seed, first_replicate + tile.replicate).part(tree), rows.size(), bootstrap);
      descents.descend(forks, slots, tile.n_rows, [&](i64 row, i64 slot) {
        const bool in_bag = bag.has(tile.first_row - rows.begin + row);
        sums[2 * row + in_bag] += leaves[slots.begin + slot];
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
KERNEL(select_from_leaves, const i64* offsets, const i64* tile_offsets, i64 n_replicates, i64 tile_rows,
       i64 by_sets, const f64* features, i64 n_features, const i64* edge_offsets, const f64* edges, i64 n_trees,
       const i64* slot_offsets, const u64* forks, const f64* leaves, i64 width, const i64* ranks, i64 n_ranks,
       f64* quantiles) {
  SCRATCH(const Descents descents(fast, slow, tile_rows, n_features, by_sets); const i64 n_keys = n_trees * width;
          u32* counts = fast.take_per_squad<u32>(SELECT_BINS); u64* keys = fast.take_per_squad<u64>(n_keys);
          u32* slots = slow.take<u32>(tile_rows * n_trees));
  for (i64 task : team.tasks()) {
    const Tile tile(offsets, tile_offsets, n_replicates, tile_rows, task);
    const i64* first_slots = slot_offsets + tile.replicate * n_trees;
    tile.bin(features, n_features, edge_offsets, edges, descents);
    for (i64 tree = 0; tree < n_trees; ++tree)
      descents.descend(forks, segment(first_slots, tree), tile.n_rows,
                       [&](i64 row, u32 slot) { slots[row * n_trees + tree] = slot; });
    team.sync();
    const auto draws = [&](i64 row, i64 tree) {
      return leaves + (first_slots[tree] + slots[row * n_trees + tree]) * width;
    };
    for (i64 row : team.by_squad({0, tile.n_rows})) {
      u64 low = ~0ULL, high = 0;
      for (i64 tree : Squad::range(n_trees)) {
        prefetch(draws(smaller(row + 1, tile.n_rows - 1), tree));
        const f64* own = draws(row, tree);
        for (i64 draw = 0; draw < width; ++draw) {
          const u64 key = keys[tree * width + draw] = ordered_key(own[draw]);
          low = smaller(low, key);
          high = larger(high, key);
        }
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

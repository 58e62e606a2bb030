// Grows the trees of random forests (Breiman, 2001) on binned features, one tree to a task.
//
// The team splits the large nodes together, then its squads share out the subtrees that remain.
// A node waits in `nodes` at the slot of its first row, so the next node to split is the one that
// begins where the last leaf ended, and there is no stack. forest.h has the layout of a tree.
#include "models/forest_criteria.h"

constexpr int TEAM_NODE_ROWS_PER_LANE = 4;
constexpr int BATCH = 4;

struct Settings {
  i64 n_features, max_features, min_leaf, max_depth;
};

// A cut between two occupied bins of a feature. Merits order as gains do; 0 is no cut.
struct Cut {
  u64 merit;
  i32 feature, below, above;
};

struct Tree {
  Settings settings;
  Stream stream;
  const u8* bins;
  const i32* n_bins;
  Edges first_edges;
  i64 n_rows;
  Item* items;
  i64 max_items;
  Node* nodes;
  Fork* forks;

  DEVICE u32 slot(i32 position) const { return u32(position) / u32(settings.min_leaf); }
  DEVICE Node& node_at(i32 position) const { return nodes[slot(position)]; }
  DEVICE Item* items_at(i32 depth) const { return items + (depth & 1) * max_items; }
  DEVICE const u8* column(i32 feature) const { return bins + feature * n_rows; }
  DEVICE bool may_split(const Node& node) const {
    return node.size() >= 2 * settings.min_leaf && node.depth < settings.max_depth;
  }
};

// Calls visit(i, bin of item i, whether i is in the node) with all lanes in step. The bins of
// several steps are loaded first, so that no load waits for the stores of the step before it.
template <class Lanes, class Visit>
DEVICE void in_batches(const Node& node, const Item* items, const u8* column, Visit visit) {
  i64 base = node.begin;
  for (; base + BATCH * Lanes::size() <= node.end; base += BATCH * Lanes::size()) {
    u32 bins[BATCH];
    const i64 first = base + Lanes::lane();
    for (int step = 0; step < BATCH; ++step) bins[step] = column[items[first + step * Lanes::size()].row];
    for (int step = 0; step < BATCH; ++step) visit(first + step * Lanes::size(), bins[step], true);
  }
  for (; base < node.end; base += Lanes::size()) {
    const i64 i = base + Lanes::lane();
    visit(i, i < node.end ? column[items[i].row] : 0, i < node.end);
  }
}

// Splits nodes with the lanes of a team or of a squad.
template <class Lanes, class Criterion> struct Splitter {
  const Tree& tree;
  Criterion criterion;
  Histogram histogram;
  i32* features;

  // Replaces the node by its children, or returns false if it is a leaf.
  DEVICE bool split(Node node) {
    if (!tree.may_split(node) || !criterion.template start_node<Lanes>(node, tree.items_at(node.depth))) return false;
    const Cut cut = best_cut(node);
    if (!cut.merit) return false;
    const u32 test = cut.feature << BIN_BITS | last_left_bin(cut);
    Node left = partition(node, cut);
    left.index = 2 * tree.slot(left.end) - 1;
    if (Lanes::leader()) {
      tree.forks[node.index] = {u32(left.index), test};
      tree.node_at(left.begin) = left;
      tree.node_at(left.end) = {
          node.amount - left.amount, node.weight - left.weight, left.end, node.end, left.index + 1, left.depth,
          node.constant_features};
    }
    Lanes::sync();
    return true;
  }

 private:
  // As in scikit-learn, the search goes past max_features only until it meets a feature that varies.
  DEVICE Cut best_cut(Node& node) {
    const i32 n_features = tree.settings.n_features;
    const Stream stream = tree.stream.part(i64(node.begin) << 32 | node.end);
    for (i64 feature : Lanes::range(n_features)) features[feature] = feature;
    Lanes::sync();
    Cut best{};
    bool varied = false;
    for (i32 drawn = 0; drawn < n_features && (drawn < tree.settings.max_features || !varied); ++drawn) {
      const i32 pick = drawn + stream.below(drawn, n_features - drawn), feature = features[pick];
      Lanes::sync();
      if (Lanes::leader()) features[pick] = features[drawn];
      Lanes::sync();
      const u32 bit = feature < 32 ? 1u << feature : 0;
      if (node.constant_features & bit) continue;
      const int n_occupied = tree.n_bins[feature] > 2 ? count_rows(node, feature) : count_pair(node, feature);
      node.constant_features |= n_occupied > 1 ? 0 : bit;
      varied |= n_occupied > 1;
      const u64 ranked = best_ranked_cut(node, n_occupied);
      if (ranked >> BIN_BITS > best.merit) {
        const u8* pair = histogram.occupied + u8(~ranked);
        best = {ranked >> BIN_BITS, feature, pair[0], pair[1]};
      }
    }
    return best;
  }

  DEVICE int count_rows(const Node& node, i32 feature) const {
    const Item* items = tree.items_at(node.depth);
    const u8* column = tree.column(feature);
    in_batches<Lanes>(node, items, column, [&](i64 i, u32 bin, bool inside) {
      if (!inside) return;
      const Item item = items[i];
      histogram.add(bin, item);
      criterion.add(bin, item);
    });
    return histogram.template list_occupied<Lanes>(tree.n_bins[feature]);
  }

  // Two bins are summed in registers, because updates of one word in memory wait for each other.
  DEVICE int count_pair(const Node& node, i32 feature) const {
    const Item* items = tree.items_at(node.depth);
    const u8* column = tree.column(feature);
    Totals ones{};
    for (i64 i : Lanes::range(node.begin, node.end)) {
      const Item item = items[i];
      const i64 bin = column[item.row];
      ones = {ones.amount + (item.amount & -bin), ones.tally + (item.tally() & -bin)};
      criterion.add(bin, item);
    }
    ones.amount = Lanes::sum(ones.amount);
    ones.tally = Lanes::sum(ones.tally);
    const u64 tally = u64(node.size()) << 32 | node.weight;
    return histogram.template set_pair<Lanes>({node.amount - ones.amount, tally - ones.tally}, ones);
  }

  // Empties the histogram. Returns merit << BIN_BITS | ~cut, so that the first of equal cuts wins.
  DEVICE u64 best_ranked_cut(const Node& node, int n_occupied) const {
    criterion.template summarise<Lanes>(histogram.occupied, n_occupied);
    const u32 min_leaf = tree.settings.min_leaf, spare_rows = node.size() - 2 * min_leaf;
    Totals carried{};
    u64 best = 0;
    for (int base = 0; base < n_occupied; base += Lanes::size()) {
      const int cut = base + Lanes::lane();
      const Totals own = cut < n_occupied ? histogram.take(histogram.occupied[cut]) : Totals{};
      const Scan<i64> amounts = Lanes::scan(own.amount);
      const Scan<u64> tallies = Lanes::scan(own.tally);
      const Totals left{carried.amount + amounts.before + own.amount, carried.tally + tallies.before + own.tally};
      carried = {carried.amount + amounts.total, carried.tally + tallies.total};
      if (left.rows() - min_leaf > spare_rows) continue;
      const f64 gain = criterion.gain(cut, left.amount, left.weight(), node.weight - left.weight());
      best = larger(best, (bit_cast<u64>(gain) | 1ULL << 63 | (MAX_BINS - 1)) - cut);
    }
    return Lanes::max(best);
  }

  // Of the edges that make the same cut, the one nearest to the middle of the gap.
  DEVICE u32 last_left_bin(const Cut& cut) const {
    const f64* edges = tree.first_edges.values + i64(cut.feature) * tree.first_edges.size;
    const f64 ends = edges[cut.below] + edges[cut.above - 1];
    i32 passed = 0;
    for (i64 edge : Lanes::range(cut.below, cut.above - 1)) passed += edges[edge] + edges[edge + 1] < ends;
    return cut.below + Lanes::sum(passed);
  }

  // Moves the items to the other buffer, the right child's from the end backwards. Returns the left child.
  DEVICE Node partition(const Node& node, const Cut& cut) const {
    const Item* items = tree.items_at(node.depth);
    Item* moved = tree.items_at(node.depth + 1);
    const u8* column = tree.column(cut.feature);
    i64 amount = 0, middle = node.begin;
    u32 weight = 0;
    in_batches<Lanes>(node, items, column, [&](i64 i, i32 bin, bool inside) {
      const Item item = inside ? items[i] : Item{};
      const bool goes_left = inside && bin <= cut.below;
      const Scan<int> lefts = Lanes::count(goes_left);
      const i64 left_mask = -i64(goes_left);
      if (inside) moved[middle + lefts.before + ((node.end - 1 - i) & ~left_mask)] = item;
      middle += lefts.total;
      amount += item.amount & left_mask;
      weight += item.weight & left_mask;
    });
    amount = Lanes::sum(amount);
    return {amount, Lanes::sum(weight), node.begin, i32(middle), 0, node.depth + 1, node.constant_features};
  }
};

// Fills the bag, and makes it the root and the only node. Returns its size.
template <class Criterion> DEVICE i32 plant(const Tree& tree, const Bag& bag, const Criterion& criterion, i64 n_slots) {
  // Rows outside the bag go to a spare item, which spares a branch that cannot be predicted.
  const i32 n_items = Team::prefix_sums<i32>(
      tree.n_rows, [&](i64 row) { return bag.has(row); },
      [&](i64 row, i64 place) { tree.items[place + ((tree.max_items - place) & -i64(!bag.has(row)))].row = row; });
  u32 weight = 0;
  i64 amount = 0;
  for (i64 i : Team::range(n_items)) {
    Item& item = tree.items[i];
    weight += item.weight = bag.weight(item.row);
    amount += item.amount = criterion.first_amount(item.row);
  }
  amount = Team::sum(amount);
  const Node root{amount, Team::sum(weight), 0, n_items, 0, 0, 0};
  for (i64 slot : Team::range(n_slots)) tree.nodes[slot] = slot ? Node{} : root;
  Team::sync();
  return n_items;
}

// Splits the large nodes, and lists where the small ones begin. Returns their number.
template <class Splitter> DEVICE i32 grow_crown(Splitter splitter, i32 n_items, i32* starts) {
  i32 n_subtrees = 0;
  for (i32 at = 0; at < n_items;) {
    const Node node = splitter.tree.node_at(at);
    if (node.size() <= TEAM_NODE_ROWS_PER_LANE * Team::size()) {
      if (Team::leader()) starts[n_subtrees] = at;
      ++n_subtrees;
    } else if (splitter.split(node)) {
      continue;
    }
    at = node.end;
  }
  return n_subtrees;
}

template <class Splitter> DEVICE void grow_subtrees(Splitter splitter, const i32* starts, i32 n_subtrees, i32* taken) {
  while (true) {
    const i32 subtree = Squad::broadcast(Squad::leader() ? Team::add(taken, 1) : 0);
    if (subtree >= n_subtrees) return;
    for (i32 at = starts[subtree], end = splitter.tree.node_at(at).end; at < end;) {
      const Node node = splitter.tree.node_at(at);
      if (!splitter.split(node)) at = node.end;
    }
  }
}

struct Forests {
  const i64* offsets;
  const u8* bins;
  const i32* n_bins;
  const i64* edge_offsets;
  const f64* edges;
  Settings settings;
  i64 n_trees, bootstrap;
  u64 seed;
  i64 first_replicate;
  const i64* slot_offsets;
  u64* forks;
  f64* leaves;
};

struct GrowthScratch {
  i64 max_items;
  Histogram histogram;
  i32 *features, *taken, *starts;
  Item* items;
  Node* nodes;

  DEVICE GrowthScratch(Arena& fast, Arena& slow, i64 n_features, i64 max_slots, i64 min_leaf)
      : max_items((max_slots + 1) * min_leaf),
        histogram(fast),
        features(fast.take_per_squad<i32>(n_features, 0)),
        taken(fast.take<i32>(1)),
        starts(slow.take<i32>(max_slots)),
        items(slow.take<Item>(2 * max_items)),
        nodes(slow.take<Node>(max_slots)) {}
};

// The whole team works with the scratch of its first squad.
template <class Criterion, class Target>
DEVICE void grow_forests(const Team& team, const Forests& all, const Target* targets, Criterion own,
                         const GrowthScratch& scratch) {
  const i64 n_features = all.settings.n_features;
  Criterion shared = own.of_first_squad();
  scratch.histogram.clear();

  for (i64 task : team.tasks()) {
    const i64 replicate = task / all.n_trees;
    const Span rows = segment(all.offsets, replicate), slots = segment(all.slot_offsets, task);
    const Stream stream = Stream(all.seed, all.first_replicate + replicate).part(task % all.n_trees);
    const Tree tree{all.settings, stream, all.bins + rows.begin * n_features, all.n_bins + replicate * n_features,
                    Edges(all.edges, all.edge_offsets, replicate, n_features, 0), rows.size(), scratch.items,
                    scratch.max_items, scratch.nodes, (Fork*)all.forks + 2 * slots.begin};
    shared.start_replicate(targets + rows.begin);
    own.start_replicate(targets + rows.begin);
    if (team.leader()) *scratch.taken = 0;

    const i32 n_items = plant(tree, Bag(stream, rows.size(), all.bootstrap), shared, slots.size());
    const Splitter<Team, Criterion> together{tree, shared, scratch.histogram.of_first_squad(), scratch.features};
    const i32 n_subtrees = grow_crown(together, n_items, scratch.starts);
    team.sync();
    i32* own_features = scratch.features + team.squad_index() * n_features;
    const Splitter<Squad, Criterion> apart{tree, own, scratch.histogram, own_features};
    grow_subtrees(apart, scratch.starts, n_subtrees, scratch.taken);
    team.sync();

    for (i64 slot : team.range(slots.size())) {
      const Node leaf = tree.nodes[slot];
      if (slot && !leaf.size()) continue;
      tree.forks[leaf.index] = Fork::leaf(leaf.index);
      f64* values = all.leaves + (slots.begin + leaf.index / 2) * own.leaf_width();
      own.write_leaf(leaf, tree.items_at(leaf.depth), stream, values);
    }
  }
}

// The slots that each tree needs.
KERNEL(count_slots, const i64* offsets, i64 n_trees, i64 min_leaf, i64 bootstrap, u64 seed, i64 first_replicate,
       i64* n_slots) {
  for (i64 task : team.tasks()) {
    const i64 replicate = task / n_trees, n_rows = segment(offsets, replicate).size();
    const Bag bag(Stream(seed, first_replicate + replicate).part(task % n_trees), n_rows, bootstrap);
    i64 n_items = 0;
    for (i64 row : team.range(n_rows)) n_items += bag.has(row);
    n_items = team.sum(n_items);
    if (team.leader()) n_slots[task] = larger(n_items / min_leaf, 1LL);
  }
}

// Regression trees. `leaves` arrives filled with zeros.
KERNEL(grow_trees, const i64* offsets, const u8* bins, const i32* n_bins, const i64* edge_offsets, const f64* edges,
       i64 n_features, i64 max_features, i64 min_leaf, i64 max_depth, i64 n_trees, i64 bootstrap, u64 seed,
       i64 first_replicate, i64 max_slots, const i64* slot_offsets, u64* forks, f64* leaves, const f64* y,
       i64 n_draws) {
  SCRATCH(const GrowthScratch scratch(fast, slow, n_features, max_slots, min_leaf));
  const Forests all{offsets, bins, n_bins, edge_offsets, edges, {n_features, max_features, min_leaf, max_depth},
                    n_trees, bootstrap, seed, first_replicate, slot_offsets, forks, leaves};
  grow_forests(team, all, y, SquaredError{y, n_draws}, scratch);
}

KERNEL(grow_class_trees, const i64* offsets, const u8* bins, const i32* n_bins, const i64* edge_offsets,
       const f64* edges, i64 n_features, i64 max_features, i64 min_leaf, i64 max_depth, i64 n_trees, i64 bootstrap,
       u64 seed, i64 first_replicate, i64 max_slots, const i64* slot_offsets, u64* forks, f64* leaves,
       const i32* labels, i64 n_classes) {
  SCRATCH(const GrowthScratch scratch(fast, slow, n_features, max_slots, min_leaf); const Gini gini(fast, n_classes));
  const Forests all{offsets, bins, n_bins, edge_offsets, edges, {n_features, max_features, min_leaf, max_depth},
                    n_trees, bootstrap, seed, first_replicate, slot_offsets, forks, leaves};
  gini.clear();
  grow_forests(team, all, labels, gini, scratch);
}

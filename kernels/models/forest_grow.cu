// Grows the trees of random forests (Breiman, 2001) on binned features, one tree to a task.
//
// The team splits the large nodes together, then its squads share out the subtrees that remain.
// A node waits in `nodes` at the slot of its first row, so the next node to split is the one that
// begins where the last leaf ended, and there is no stack. forest.h has the layout of a tree.
#include "models/forest_criteria.h"

constexpr int TEAM_NODE_ROWS_PER_LANE = 4;
constexpr int BATCH = 8;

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
  i32 *starts, n_subtrees, taken;  // the subtrees that squads share out

  DEVICE u32 slot(i32 position) const { return u32(position) / u32(settings.min_leaf); }
  DEVICE Node& node_at(i32 position) const { return nodes[slot(position)]; }
  DEVICE Item* items_at(i32 depth) const { return items + (depth & 1) * max_items; }
  DEVICE const u8* column(i32 feature) const { return bins + feature * n_rows; }
  DEVICE bool may_split(const Node& node) const {
    return node.size() >= 2 * settings.min_leaf && node.depth < settings.max_depth;
  }
};

// Calls visit(i, bin of item i, whether i < n) with all lanes in step. The bins of several steps are
// loaded first, so that no load waits for the stores of the step before it.
template <class Lanes, class Visit> DEVICE void in_batches(const Item* items, i64 n, const u8* column, Visit visit) {
  i64 base = 0;
  for (; ONE_LANE && base + BATCH <= n; base += BATCH) {
    u32 bins[BATCH];
    for (int step = 0; step < BATCH; ++step) bins[step] = column[items[base + step].row];
    for (int step = 0; step < BATCH; ++step) visit(base + step, bins[step], true);
  }
  ROLLED for (; base < n; base += Lanes::size()) {
    const i64 i = base + Lanes::lane();
    visit(i, i < n ? column[items[i].row] : 0, i < n);
  }
}

// What a squad splits nodes with. The whole team uses its first squad's.
template <class Criterion> struct Tools {
  Criterion criterion;
  Histogram histogram;
  i32* features;
};

// Fills the histogram, and returns the number of occupied bins.
template <class Lanes, bool marked, class Criterion>
OUTLINED int count_rows(const Item* items, i64 n, const u8* column, int n_bins, const Tools<Criterion>& tools) {
  const Histogram histogram = tools.histogram;  // copies, which no store can alias
  const Criterion criterion = tools.criterion;
  in_batches<Lanes>(items, n, column, [&](i64 i, u32 bin, bool inside) {
    if (!inside) return;
    histogram.add<marked>(bin, items[i]);
    criterion.add(bin, items[i]);
  });
  return histogram.list_occupied<Lanes, marked>(n_bins);
}

// Moves n items, those that go right from the end backwards. Returns the totals of those that go left.
template <class Lanes, class Word = u64>
OUTLINED Totals partition_items(const Item* items, i64 n, const u8* column, u32 last_left, Item* moved) {
  if constexpr (ONE_LANE) {
    // An item is written at both ends of the gap, and one end moves past it.
    typedef typename Entries<Word, 2>::Type Both;
    static constexpr Word MASKS[] = {0, 0, ~0ULL, ~0ULL};
    Both sums = {};
    u8* front = (u8*)moved;
    in_batches<Lanes>(items, n, column, [&](i64 i, u32 bin, bool) {
      const Both item = ((const Both*)items)[i];
      const u64 step = (u64(bin) - (u64(last_left) + 1)) >> 59 & sizeof(Item);
      ((Both*)front)[0] = ((Both*)front)[n - 1 - i] = item;
      sums += item & *(const Both*)((const u8*)MASKS + step);
      front += step;
    });
    return {i64(sums[0]), u64((Item*)front - moved) << 32 | u32(sums[1])};
  }
  Totals left{};
  i64 n_left = 0;
  in_batches<Lanes>(items, n, column, [&](i64 i, u32 bin, bool inside) {
    const bool goes_left = inside && bin <= last_left;
    const Scan<int> lefts = Lanes::count(goes_left);
    const i64 left_mask = -i64(goes_left);
    if (inside) {
      const Item item = items[i];
      moved[n_left + lefts.before + ((n - 1 - i) & ~left_mask)] = item;
      left.amount += item.amount & left_mask, left.tally += item.weight & left_mask;
    }
    n_left += lefts.total;
  });
  const i64 amount = Lanes::sum(left.amount);
  return {amount, u64(n_left) << 32 | Lanes::sum(u32(left.tally))};
}

// Splits nodes with the lanes of a team or of a squad. It refers to fast scratch for all that lanes have
// in common, which would take over fifty of each lane's registers on a GPU.
template <class Lanes, class Criterion> struct Splitter {
  const Tree& tree;
  const Tools<Criterion>& tools;

  // Replaces the node by its children, or returns false if it is a leaf.
  DEVICE bool split(Node& node) const {
    i64 summary = 0;
    if (!tree.may_split(node)) return false;
    if (!tools.criterion.template start_node<Lanes>(node, tree.items_at(node.depth), summary)) return false;
    u32 constant = node.constant_features;
    const Cut cut = best_cut(node, summary, constant);
    if (!cut.merit) return false;
    const u32 test = cut.feature << BIN_BITS | last_left_bin(cut);
    const Totals left = partition_items<Lanes>(tree.items_at(node.depth) + node.begin, node.size(),
                                               tree.column(cut.feature), cut.below,
                                               tree.items_at(node.depth + 1) + node.begin);
    if (Lanes::leader()) {
      const i32 middle = node.begin + left.rows(), index = 2 * tree.slot(middle) - 1, depth = node.depth + 1;
      tree.forks[node.index] = {u32(index), test};
      const u32 right_weight = node.weight - left.weight();
      tree.node_at(middle) = {node.amount - left.amount, right_weight, middle, node.end, index + 1, depth, constant};
      node = {left.amount, left.weight(), node.begin, middle, index, depth, constant};
    }
    Lanes::sync();
    return true;
  }

 private:
  // As in scikit-learn, the search goes past max_features only until it meets a feature that varies.
  DEVICE Cut best_cut(const Node& node, i64 summary, u32& constant) const {
    i32* features = tools.features;
    const i32 n_features = tree.settings.n_features;
    const Stream stream = tree.stream.part(i64(node.begin) << 32 | node.end);
    ROLLED for (i64 feature : Lanes::range(n_features)) features[feature] = feature;
    Lanes::sync();
    Cut best{};
    bool varied = false;
    for (i32 drawn = 0; drawn < n_features && (drawn < tree.settings.max_features || !varied); ++drawn) {
      const i32 pick = drawn + stream.below(drawn, n_features - drawn), feature = features[pick];
      Lanes::sync();
      if (Lanes::leader()) features[pick] = features[drawn];
      Lanes::sync();
      const u32 bit = feature < 32 ? 1u << feature : 0;
      if (constant & bit) continue;
      const int n_occupied = count_feature(node, feature);
      constant |= n_occupied > 1 ? 0 : bit;
      varied |= n_occupied > 1;
      const u64 ranked = best_ranked_cut(node, summary, n_occupied);
      if (ranked >> BIN_BITS > best.merit) {
        const u8* pair = tools.histogram.occupied + u8(~ranked);
        best = {ranked >> BIN_BITS, feature, pair[0], pair[1]};
      }
    }
    return best;
  }

  DEVICE int count_feature(const Node& node, i32 feature) const {
    const int n_bins = tree.n_bins[feature];
    if (n_bins <= 2) return count_pair(node, feature);
    const Item* items = tree.items_at(node.depth) + node.begin;
    if (ONE_LANE && node.size() < 2 * n_bins)
      return count_rows<Lanes, ONE_LANE>(items, node.size(), tree.column(feature), n_bins, tools);
    return count_rows<Lanes, false>(items, node.size(), tree.column(feature), n_bins, tools);
  }

  // Two bins are summed in registers, because updates of one word in memory wait for each other.
  OUTLINED int count_pair(const Node& node, i32 feature) const {
    const Item* items = tree.items_at(node.depth);
    const u8* column = tree.column(feature);
    Totals ones{};
    ROLLED for (i64 i : Lanes::range(node.begin, node.end)) {
      const Item item = items[i];
      const i64 bin = column[item.row];
      ones = {ones.amount + (item.amount & -bin), ones.tally + (item.tally() & -bin)};
      tools.criterion.add(bin, item);
    }
    ones.amount = Lanes::sum(ones.amount);
    ones.tally = Lanes::sum(ones.tally);
    const u64 tally = u64(node.size()) << 32 | node.weight;
    return tools.histogram.template set_pair<Lanes>({node.amount - ones.amount, tally - ones.tally}, ones);
  }

  // Empties the histogram. Returns merit << BIN_BITS | ~cut, so that the first of equal cuts wins.
  OUTLINED u64 best_ranked_cut(const Node& node, i64 summary, int n_occupied) const {
    const Histogram histogram = tools.histogram;
    const Criterion criterion = tools.criterion;
    criterion.template summarise<Lanes>(summary, histogram.occupied, n_occupied);
    const u32 min_leaf = tree.settings.min_leaf, spare_rows = node.size() - 2 * min_leaf, weight = node.weight;
    if constexpr (ONE_LANE && Criterion::RANKS_IN_FOURS)
      return criterion.best_in_fours(histogram, n_occupied, summary, min_leaf, spare_rows, weight);
    Totals carried{};
    u64 best = 0;
    ROLLED for (int base = 0; base < n_occupied; base += Lanes::size()) {
      const int cut = base + Lanes::lane();
      const Totals own = cut < n_occupied ? histogram.take(histogram.occupied[cut]) : Totals{};
      const Scan<i64> amounts = Lanes::scan(own.amount);
      const Scan<u64> tallies = Lanes::scan(own.tally);
      const Totals left{carried.amount + amounts.before + own.amount, carried.tally + tallies.before + own.tally};
      carried = {carried.amount + amounts.total, carried.tally + tallies.total};
      const u64 allowed = -u64(left.rows() - min_leaf <= spare_rows);
      const f64 gain = criterion.gain(summary, cut, left.amount, left.weight(), weight - left.weight());
      best = larger(best, ((bit_cast<u64>(gain) | 1ULL << 63 | (MAX_BINS - 1)) - cut) & allowed);
    }
    return Lanes::max(best);
  }

  // Of the edges that make the same cut, the one nearest to the middle of the gap.
  DEVICE u32 last_left_bin(const Cut& cut) const {
    const f64* edges = tree.first_edges.values + i64(cut.feature) * tree.first_edges.size;
    const f64 ends = edges[cut.below] + edges[cut.above - 1];
    i32 passed = 0;
    ROLLED for (i64 edge : Lanes::range(cut.below, cut.above - 1)) passed += edges[edge] + edges[edge + 1] < ends;
    return cut.below + Lanes::sum(passed);
  }
};

// Fills the bag, and makes it the root and the only node. Returns its size.
template <class Criterion>
OUTLINED i32 plant(const Tree& tree, const Bag& bag, const Criterion& criterion, i64 n_slots) {
  // One lane writes every row, and the next one over it if it is not in the bag: that branch cannot be predicted.
  const i32 n_items = Team::prefix_sums<i32>(
      tree.n_rows, [&](i64 row) { return bag.has(row); },
      [&](i64 row, i64 place) {
        if (ONE_LANE || bag.has(row)) tree.items[place].row = row;
      });
  u32 weight = 0;
  i64 amount = 0;
  ROLLED for (i64 i : Team::range(n_items)) {
    Item& item = tree.items[i];
    weight += item.weight = bag.weight(item.row);
    amount += item.amount = criterion.first_amount(item.row);
  }
  amount = Team::sum(amount);
  const Node root{amount, Team::sum(weight), 0, n_items, 0, 0, 0};
  ROLLED for (i64 slot : Team::range(n_slots)) tree.nodes[slot] = slot ? Node{} : root;
  Team::sync();
  return n_items;
}

// Splits the large nodes, and lists where the small ones begin.
template <class Splitter> DEVICE void grow_crown(Splitter splitter, Tree& tree, i32 n_items) {
  for (i32 at = 0; at < n_items;) {
    Node& node = tree.node_at(at);
    if (node.size() <= TEAM_NODE_ROWS_PER_LANE * Team::size()) {
      if (Team::leader()) tree.starts[tree.n_subtrees++] = at;
    } else if (splitter.split(node)) {
      continue;
    }
    at = node.end;
  }
  Team::sync();
}

template <class Splitter> DEVICE void grow_subtrees(Splitter splitter, Tree& tree) {
  while (true) {
    const i32 subtree = Squad::broadcast(Squad::leader() ? Team::add(&tree.taken, 1) : 0);
    if (subtree >= tree.n_subtrees) return;
    for (i32 at = tree.starts[subtree], end = tree.node_at(at).end; at < end;) {
      Node& node = tree.node_at(at);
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

  // Makes `tree` the task's, but for its scratch.
  DEVICE void aim(Tree& tree, i64 task) const {
    const i64 replicate = task / n_trees, n_features = settings.n_features;
    tree.settings = settings;
    tree.n_subtrees = tree.taken = 0;
    tree.stream = Stream(seed, first_replicate + replicate).part(task % n_trees);
    tree.bins = bins + offsets[replicate] * n_features;
    tree.n_bins = n_bins + replicate * n_features;
    tree.first_edges = Edges(edges, edge_offsets, replicate, n_features, 0);
    tree.n_rows = segment(offsets, replicate).size();
    tree.forks = (Fork*)forks + 2 * slot_offsets[task];
  }
};

template <class Criterion> struct GrowthScratch {
  Tree* tree;
  Tools<Criterion>* tools;
  Histogram histogram;
  i32 *features, *starts;
  i64 max_items;
  Item* items;
  Node* nodes;

  DEVICE GrowthScratch(Arena& fast, Arena& slow, i64 n_features, i64 max_slots, i64 min_leaf)
      : tree(fast.take<Tree>(1)),
        tools(fast.take_per_squad<Tools<Criterion>>(1, 0)),
        histogram(fast),
        features(fast.take_per_squad<i32>(n_features)),
        starts(slow.take<i32>(max_slots)),
        max_items((max_slots + 1) * min_leaf),
        items(slow.take<Item>(2 * max_items)),
        nodes(slow.take<Node>(max_slots)) {}
};

template <class Criterion>
DEVICE void write_leaves(const Tree& tree, const Criterion& criterion, i64 n_slots, f64* leaves) {
  ROLLED for (i64 slot : Team::range(n_slots)) {
    const Node leaf = tree.nodes[slot];
    if (slot && !leaf.size()) continue;
    tree.forks[leaf.index] = Fork::leaf(leaf.index);
    f64* values = leaves + leaf.index / 2 * criterion.leaf_width();
    criterion.write_leaf(leaf, tree.items_at(leaf.depth), tree.stream, values);
  }
}

template <class Criterion, class Target>
DEVICE void grow_forests(const Team& team, const Forests& all, const Target* targets, const Criterion& criterion,
                         const GrowthScratch<Criterion>& scratch) {
  Tree& tree = *scratch.tree;
  Tools<Criterion> &shared = scratch.tools[0], &own = scratch.tools[team.squad_index()];
  if (Squad::leader()) own = {criterion, scratch.histogram, scratch.features};
  if (team.leader()) {
    tree.items = scratch.items, tree.max_items = scratch.max_items;
    tree.nodes = scratch.nodes, tree.starts = scratch.starts;
  }
  scratch.histogram.clear();

  for (i64 task : team.tasks()) {
    if (team.leader()) all.aim(tree, task);
    if (Squad::leader()) own.criterion.start_replicate(targets + all.offsets[task / all.n_trees]);
    team.sync();
    const Bag bag(tree.stream, tree.n_rows, all.bootstrap);
    const i32 n_items = plant(tree, bag, shared.criterion, segment(all.slot_offsets, task).size());
    grow_crown(Splitter<Team, Criterion>{tree, shared}, tree, n_items);
    grow_subtrees(Splitter<Squad, Criterion>{tree, own}, tree);
    team.sync();
    const Span slots = segment(all.slot_offsets, task);
    write_leaves(tree, own.criterion, slots.size(), all.leaves + slots.begin * own.criterion.leaf_width());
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
LEAN_KERNEL(grow_trees, const i64* offsets, const u8* bins, const i32* n_bins, const i64* edge_offsets,
       const f64* edges, i64 n_features, i64 max_features, i64 min_leaf, i64 max_depth, i64 n_trees, i64 bootstrap,
       u64 seed, i64 first_replicate, i64 max_slots, const i64* slot_offsets, u64* forks, f64* leaves,
       const f64* y, i64 n_draws) {
  SCRATCH(const GrowthScratch<SquaredError> scratch(fast, slow, n_features, max_slots, min_leaf));
  const Forests all{offsets, bins, n_bins, edge_offsets, edges, {n_features, max_features, min_leaf, max_depth},
                    n_trees, bootstrap, seed, first_replicate, slot_offsets, forks, leaves};
  grow_forests(team, all, y, SquaredError{y, n_draws}, scratch);
}

LEAN_KERNEL(grow_class_trees, const i64* offsets, const u8* bins, const i32* n_bins, const i64* edge_offsets,
       const f64* edges, i64 n_features, i64 max_features, i64 min_leaf, i64 max_depth, i64 n_trees, i64 bootstrap,
       u64 seed, i64 first_replicate, i64 max_slots, const i64* slot_offsets, u64* forks, f64* leaves,
       const i32* labels, i64 n_classes) {
  SCRATCH(const GrowthScratch<Gini> scratch(fast, slow, n_features, max_slots, min_leaf);
          const Gini gini(fast, n_classes));
  const Forests all{offsets, bins, n_bins, edge_offsets, edges, {n_features, max_features, min_leaf, max_depth},
                    n_trees, bootstrap, seed, first_replicate, slot_offsets, forks, leaves};
  gini.clear();
  grow_forests(team, all, labels, gini, scratch);
}

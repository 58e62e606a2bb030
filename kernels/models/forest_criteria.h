// What a tree learns: how a split is scored and what a leaf stores.
//
// Sums are integers, and no floating-point product feeds a sum except through fma, so every target
// rounds alike and grows the same trees.
#pragma once
#include "models/forest_histogram.h"

// A run of a tree's items. Those at even and odd depths are in different buffers.
struct Node {
  i64 amount;
  u32 weight;
  i32 begin, end, index, depth;
  u32 constant_features;  // a bit for each of the first 32 that is known to be constant here

  DEVICE i32 size() const { return end - begin; }
};

// Least squares. A leaf stores its mean, or `n_draws` of its targets for quantiles.
struct SquaredError {
  // A node keeps its parent's fixed-point scale while two of its targets differ by this many bits
  // more than the rounding of its sum.
  static constexpr int SPARE_BITS = 14;
  static constexpr bool RANKS_IN_FOURS = WIDE_VECTORS;
  const f64* y;
  i64 n_draws;

  DEVICE void start_replicate(const f64* targets) { y = targets; }
  DEVICE i64 first_amount(i64) const { return 0; }  // all equal, so the root takes a scale of its own

  // False if the node is pure. The `summary` for its cuts is its mean.
  template <class Lanes> DEVICE bool start_node(Node& node, Item* items, i64& summary) const {
    const Item first = items[node.begin], last = items[node.end - 1];
    const i64 apart = first.amount * last.weight - last.amount * first.weight;
    if (larger(apart, -apart) < i64(node.weight) << SPARE_BITS && !rescale<Lanes>(node, items)) return false;
    summary = node.amount / node.weight;
    return true;
  }

  DEVICE void add(u32, const Item&) const {}
  template <class Lanes> DEVICE void summarise(i64, const u8*, int) const {}

  // Proportional to the fall in squared error.
  DEVICE f64 gain(i64 mean, int, i64 left_amount, i64 left_weight, i64 right_weight) const {
    const f64 excess = f64(left_amount - mean * left_weight);
    return excess * excess / f64(left_weight * right_weight);
  }

  // `best_ranked_cut` in the host's vectors, with the same roundings as `gain`. A bin that is listed past the last
  // is empty by then, so its cut leaves no rows on the right.
  template <class Word = i64, class Real = f64>
  DEVICE u64 best_in_fours(Histogram histogram, int n_occupied, i64 mean, i64 min_leaf, i64 spare_rows,
                           f64 weight) const {
    typedef typename Entries<Word, 2>::Type Both;
    typedef typename Entries<Word, 4>::Type Words;
    typedef typename Entries<decltype(Word() + 0ULL), 4>::Type Bits;
    typedef typename Entries<Real, 4>::Type Reals;
    constexpr i64 LOW_HALF = 0xffffffff, UNITS = 0x4330000000000000, HIGH_UNITS = 0x4530000080000000;
    Both carried = {};
    Words places = {255, 254, 253, 252};
    Reals best = {};
    for (int first = 0; first < n_occupied; first += 4, places -= 4) {
      Both left[4];
      u32 bins[4];
      for (int k = 0; k < 4; ++k) bins[k] = histogram.occupied[first + k];
      for (int k = 0; k < 4; ++k) {
        Both* bin = (Both*)histogram.bins + bins[k];
        left[k] = carried += *bin, *bin = Both{};
      }
      Words even, odd;
      join_vectors(left[0], left[2], even), join_vectors(left[1], left[3], odd);
      const Words amounts = {even[0], odd[0], even[2], odd[2]}, tallies = {even[1], odd[1], even[3], odd[3]};
      const Words weights = tallies & LOW_HALF, rows = Words(Bits(tallies) >> 32), excess = amounts - mean * weights;
      // AVX2 converts no 64-bit integers, so each half is put into the bits of a power of two.
      const Reals high = Reals(Words(Bits(excess) >> 32) ^ HIGH_UNITS) - (0x1p84 + 0x1p63 + 0x1p52);
      const Reals real = high + Reals((excess & LOW_HALF) | UNITS), on_left = Reals(weights | UNITS) - 0x1p52;
      const Words gains = Words(real * real / (on_left * (weight - on_left)));
      const Words refused = (rows < min_leaf) | (rows > min_leaf + spare_rows);
      // The exponent is raised by one, so that a gain of zero is still a normal number.
      const Reals ranked = Reals(((gains & ~Word(MAX_BINS - 1)) + (1LL << 52) + places) & ~refused);
      best = ranked > best ? ranked : best;
    }
    const u64 found = bit_cast<u64>(larger(larger(best[0], best[1]), larger(best[2], best[3])));
    return found ? (found - (1ULL << 52)) | 1ULL << 63 : 0;
  }

  DEVICE i64 leaf_width() const { return larger(n_draws, 1LL); }
  DEVICE void write_leaf(const Node& leaf, const Item* items, const Stream& stream, f64* values) const {
    if (leaf.size() == 0) return;
    if (n_draws) return draw_targets(leaf, items, stream, values);
    const f64 first = y[items[leaf.begin].row];
    f64 excess = 0;
    ROLLED for (i32 i = leaf.begin + 1; i < leaf.end; ++i)
      excess = fma(y[items[i].row] - first, f64(items[i].weight), excess);
    values[0] = first + excess / leaf.weight;
  }

 private:
  // Spreads the node's own range over all the bits that a sum leaves free.
  template <class Lanes> DEVICE bool rescale(Node& node, Item* items) const {
    f64 low = infinity(), high = -infinity();
    ROLLED for (i64 i : Lanes::range(node.begin, node.end)) {
      low = smaller(low, y[items[i].row]);
      high = larger(high, y[items[i].row]);
    }
    low = Lanes::min(low);
    high = Lanes::max(high);
    if (!(low < high)) return false;
    const f64 steps = f64(1LL << (62 - Bag::WEIGHT_BITS - bit_width(node.size())));
    i64 amount = 0;
    ROLLED for (i64 i : Lanes::range(node.begin, node.end)) {
      const f64 share = smaller(1.0, (y[items[i].row] - low) / (high - low));
      amount += items[i].amount = i64(share * steps) * items[i].weight;
    }
    amount = Lanes::sum(amount);
    if (Lanes::leader()) node.amount = amount;
    Lanes::sync();
    return true;
  }

  // A systematic sample by weight: evenly spaced, from a random start.
  DEVICE void draw_targets(const Node& leaf, const Item* items, const Stream& stream, f64* values) const {
    i64 ahead = stream.below(leaf.index, leaf.weight);
    const Item* item = items + leaf.begin;
    ROLLED for (i64 draw = 0; draw < n_draws; ++draw, ahead += leaf.weight) {
      for (; ahead >= item->weight * n_draws; ++item) ahead -= item->weight * n_draws;
      values[draw] = y[item->row];
    }
  }
};

// Gini impurity. A leaf stores the share of each class.
struct Gini {
  static constexpr bool RANKS_IN_FOURS = false;
  const i32* labels = nullptr;
  i64 n_classes;
  u32* weights;  // by class and bin; zero between uses
  u32* totals;   // by class
  i32* present;  // the node's classes
  i64* squares;  // for each cut, the sums of squared class weights on its left and on its right

  // With the squad's own scratch.
  DEVICE Gini(Arena& arena, i64 classes)
      : n_classes(classes),
        weights(arena.take_per_squad<u32>(classes * MAX_BINS)),
        totals(arena.take_per_squad<u32>(classes)),
        present(arena.take_per_squad<i32>(classes)),
        squares(arena.take_per_squad<i64>(2 * MAX_BINS)) {}

  DEVICE void clear() const { Squad::fill(weights, n_classes * MAX_BINS, 0u); }
  DEVICE void start_replicate(const i32* targets) { labels = targets; }
  DEVICE i64 first_amount(i64 row) const { return labels[row]; }

  // The summary is the number of classes present.
  template <class Lanes> DEVICE bool start_node(const Node& node, const Item* items, i64& n_present) const {
    Lanes::fill(totals, n_classes, 0u);
    ROLLED for (i64 i : Lanes::range(node.begin, node.end)) Lanes::add(&totals[items[i].amount], items[i].weight);
    Lanes::sync();
    n_present = Lanes::compact(
        n_classes, [&](i64 label) { return totals[label] > 0; }, [&](i64 label, i64 place) { present[place] = label; });
    return n_present > 1;
  }

  DEVICE void add(u32 bin, const Item& item) const { Team::add(&weights[item.amount * MAX_BINS + bin], item.weight); }

  template <class Lanes> DEVICE void summarise(int n_present, const u8* occupied, int n_occupied) const {
    Lanes::fill(squares, 2 * n_occupied, 0LL);
    ROLLED for (int place = 0; place < n_present; ++place) {
      u32* by_bin = weights + i64(present[place]) * MAX_BINS;
      const i64 total = totals[present[place]];
      Lanes::template prefix_sums<u32>(
          n_occupied, [&](i64 cut) { return by_bin[occupied[cut]]; },
          [&](i64 cut, i64 before) {
            const i64 left = before + by_bin[occupied[cut]];
            by_bin[occupied[cut]] = 0;
            squares[2 * cut] += left * left;
            squares[2 * cut + 1] += (total - left) * (total - left);
          });
    }
  }

  DEVICE f64 gain(i64, int cut, i64, i64 left_weight, i64 right_weight) const {
    return f64(squares[2 * cut]) / f64(left_weight) + f64(squares[2 * cut + 1]) / f64(right_weight);
  }

  DEVICE i64 leaf_width() const { return n_classes; }
  DEVICE void write_leaf(const Node& leaf, const Item* items, const Stream&, f64* shares) const {
    ROLLED for (i32 i = leaf.begin; i < leaf.end; ++i) shares[items[i].amount] += items[i].weight;
    ROLLED for (i64 label = 0; label < n_classes; ++label)
      shares[label] = leaf.weight ? shares[label] / leaf.weight : 1.0 / n_classes;
  }
};

// What growing a forest and predicting from it share: bin edges, bags and the layout of a tree.
//
// Growing orders a tree's rows so that each node is a run of them. A leaf has at least min_leaf
// rows, so position / min_leaf, the "slot", differs between any two boundaries of leaves. The split
// at slot s has children 2s - 1 and 2s, the root is node 0, and leaf k keeps its values in slot
// k / 2. No counter hands out numbers, so they do not depend on the order of the work.
#pragma once
#include "primitives/random.h"

constexpr int BIN_BITS = 8, MAX_BINS = 1 << BIN_BITS;

// One feature's rising bin edges in one replicate, ending in at least one +infinity.
struct Edges {
  const f64* values;
  int size;

  DEVICE Edges(const f64* edges, const i64* offsets, i64 replicate, i64 n_features, i64 feature)
      : size(segment(offsets, replicate).size()) {
    values = edges + offsets[replicate] * n_features + feature * size;
  }

  // bins[i] = the number of edges below x[i * stride]. One lane runs several searches in step.
  DEVICE void bin_all(const f64* x, i64 stride, i64 n, u8* bins) const {
    constexpr int TOGETHER = ONE_LANE ? 8 : 1;
    for (i64 group : Team::range(divide_up(n, TOGETHER))) {
      const auto item = [&](int k) { return smaller(group * TOGETHER + k, n - 1); };
      f64 own[TOGETHER];
      i64 found[TOGETHER] = {};
      for (int k = 0; k < TOGETHER; ++k) own[k] = x[item(k) * stride];
      for (i64 left = size; left > 1; left -= left / 2)
        for (int k = 0; k < TOGETHER; ++k) found[k] += left / 2 & -i64(values[found[k] + left / 2 - 1] < own[k]);
      for (int k = 0; k < TOGETHER; ++k) bins[item(k)] = found[k];
    }
  }
};

struct alignas(8) Fork {
  u32 left;  // the right child follows it
  u32 test;  // feature << BIN_BITS | the last bin that goes left

  // A leaf sends every row back to itself, so a descent needs no branch.
  DEVICE static Fork leaf(u32 index) { return {index, MAX_BINS - 1}; }
};

// A tree's bootstrap sample. Each row's weight is a Poisson(1) draw (Oza and Russell, 2001) that
// any lane can recompute. One random row is always in, so that no bag is empty.
struct Bag {
  static constexpr int WEIGHT_BITS = 3;
  Stream stream;
  i64 sure_row;
  bool bootstrap;

  DEVICE Bag(const Stream& tree, i64 n_rows, bool resample)
      : stream(tree.part(0)), sure_row(stream.below(n_rows, n_rows)), bootstrap(resample) {}

  DEVICE bool has(i64 row) const { return !bootstrap | (row == sure_row) | (draw(row) >= 0x5e2d58d9u); }
  // For a row that is in the bag. The constants are the distribution function, times 2^32.
  DEVICE u32 weight(i64 row) const {
    const u32 u = bootstrap ? draw(row) : 0;
    return 1 + (u >= 0xbc5ab1b1u) + (u >= 0xeb715e1eu) + (u >= 0xfb239797u) + (u >= 0xff1025f6u) +
           (u >= 0xffd90f3cu) + (u >= 0xfffa8b72u);
  }

 private:
  DEVICE u32 draw(i64 row) const { return stream.bits(row) >> 32; }
};

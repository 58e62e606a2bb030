// Tall matrices of 4 columns, and the products that a block eigensolver takes of them.
//
// On the host a lane holds a whole row, in one vector register, so 4 columns cost little more than
// one. On a GPU 4 neighbouring lanes hold an entry each, and a squad works on 8 rows.
#pragma once
#include "primitives/prefetch.h"
#include "primitives/vectors.h"

constexpr int PANEL = 4, BLOCK = PANEL * PANEL;
constexpr int OWNED = ONE_LANE ? PANEL : 1;  // entries of a row that one lane holds
constexpr int SHARERS = PANEL / OWNED;       // lanes that hold one row
constexpr int SQUAD_ROWS = WARP / SHARERS;
// A list of rows is padded to whole chunks. It holds multiples of their numbers, so that on x86 the load
// itself scales an entry to an address.
constexpr int CHUNK = 8, SPACING = 2;
constexpr i64 LONG_ROW = 2048 / CHUNK;  // a whole team sums a row of more chunks
constexpr i64 BYTES_AHEAD = 4096, ROWS_EARLY = 128;
constexpr i64 RUN = 64;  // terms summed in the panel's precision before the sum moves to float64

template <class T> DEVICE void prefetch_ahead(const T* at) { prefetch(at + BYTES_AHEAD / sizeof(T)); }

DEVICE int first_owned() { return Team::lane() % SHARERS * OWNED; }

// The sum over the squad's lanes that hold the same column. A squad collective.
template <class Real> DEVICE Real sum_over_rows(Real entry) {
  for (int gap = SHARERS; gap < WARP; gap *= 2) entry += Squad::broadcast(entry, Squad::lane() ^ gap);
  return entry;
}

// A lane's part of a row.
template <class Real> struct Part {
  typedef typename Entries<Real, OWNED>::Type Own;
  Own own;

  DEVICE static Part load(const Real* row) { return {*(const Own*)(row + first_owned())}; }
  DEVICE void add(const Part& other) { own += other.own; }

  template <class To> DEVICE Part<To> as() const {
    Part<To> converted;
    for (int i = 0; i < OWNED; ++i) ((To*)&converted.own)[i] = ((const Real*)&own)[i];
    return converted;
  }

  // Stores the sum of the squad's parts. A squad collective.
  DEVICE void store_total(Real* panel, i64 row) {
    *(Real*)&own = sum_over_rows(*(Real*)&own);
    if (Squad::lane() < SHARERS) *(Own*)(panel + row * PANEL + first_owned()) = own;
  }
};

// The sum of the rows that a few chunks of `indices` name, dealt over a squad. With `EARLY`, the host asks for
// the rows that are named ROWS_EARLY entries later, which must exist.
template <bool EARLY, class Real, class Index> DEVICE Part<Real> sum_run(const Real* panel, const Index* indices, Span chunks) {
  Part<Real> sums[4] = {};
  for (i64 chunk = chunks.begin; chunk < chunks.end; ++chunk) {
    const Index* own = indices + chunk * CHUNK + Squad::lane() / SHARERS;
    prefetch_ahead(own);
    for (int k = 0; EARLY && k < CHUNK; ++k) prefetch(panel + i64(own[ROWS_EARLY + k]) * (PANEL / SPACING));
    for (int k = 0; k < CHUNK / SQUAD_ROWS; ++k)
      sums[k % 4].add(Part<Real>::load(panel + i64(own[k * SQUAD_ROWS]) * (PANEL / SPACING)));
  }
  return {sums[0].own + sums[1].own + (sums[2].own + sums[3].own)};
}

// The same for any number of chunks.
template <bool EARLY, class Real, class Index>
DEVICE Part<Real> sum_rows(const Real* panel, const Index* indices, Span chunks) {
  constexpr i64 MOST = 4 * RUN / CHUNK;
  if (chunks.size() <= MOST) return sum_run<EARLY>(panel, indices, chunks);
  Part<f64> total = {};
  for (i64 begin = chunks.begin; begin < chunks.end; begin += MOST)
    total.add(sum_run<EARLY>(panel, indices, {begin, smaller(begin + MOST, chunks.end)}).template as<f64>());
  return total.as<Real>();
}

// A lane's part of a panel that is read in order: on the host, as many rows as fill a vector register.
// Entry e meets the others of its row as e ^ 1, e ^ 2 and e ^ 3, which is one shuffle each.
template <class Real> struct Slice {
  static constexpr int SIZE = ONE_LANE ? 32 / sizeof(Real) : 1;
  typedef typename Entries<Real, SIZE>::Type Own;
  Own own;

  // The slices of some rows, both of whose ends are even.
  DEVICE static Span of(Span rows) { return {rows.begin * PANEL / SIZE, rows.end * PANEL / SIZE}; }
  DEVICE static int column(int entry) { return (Team::lane() * SIZE + entry) % PANEL; }

  DEVICE static Slice partners(const Own* slices, i64 at, int flip) {
    if constexpr (SIZE == 1) {
      return {slices[at ^ flip]};
    } else {
      const Own entries = slices[at];
      Own flipped = {};
      for (int entry = 0; entry < SIZE; ++entry) flipped[entry] = entries[entry ^ flip];
      return {flipped};
    }
  }
};

// block = left' right over some rows. A squad collective.
template <class Real> DEVICE void cross(const Real* left, const Real* right, Span rows, f64* block) {
  typedef Slice<Real> Slice;
  typedef typename Slice::Own Own;
  const Own *lefts = (const Own*)left, *rights = (const Own*)right;
  const Span slices = Slice::of(rows);
  f64 totals[PANEL][Slice::SIZE] = {};
  for (i64 begin = slices.begin; begin < slices.end; begin += 2 * RUN * WARP) {
    const i64 end = smaller(begin + 2 * RUN * WARP, slices.end);
    Own sums[2][PANEL] = {};  // two sets, because one would wait on its own additions
    const auto add = [&](int set, i64 at) {
      for (int flip = 0; flip < PANEL; ++flip) sums[set][flip] += rights[at] * Slice::partners(lefts, at, flip).own;
    };
    i64 at = begin + Squad::lane();
    for (; at + WARP < end; at += 2 * WARP) prefetch_ahead(lefts + at), add(0, at), add(1, at + WARP);
    if (at < end) add(0, at);
    for (int flip = 0; flip < PANEL; ++flip) {
      const Own sum = sums[0][flip] + sums[1][flip];
      for (int entry = 0; entry < Slice::SIZE; ++entry) totals[flip][entry] += ((const Real*)&sum)[entry];
    }
  }
  for (int flip = 0; flip < PANEL; ++flip)
    for (int entry = 0; entry < OWNED; ++entry) {
      f64 total = totals[flip][entry];
      for (int other = entry + PANEL; other < Slice::SIZE; other += PANEL) total += totals[flip][other];
      total = sum_over_rows(total);
      const int column = Slice::column(entry);
      if (Squad::lane() < SHARERS) block[(column ^ flip) * PANEL + column] = total;
    }
}

// A slot's matrix of small blocks: one tall panel for each 4 columns.
template <class Entry> struct Blocks {
  Entry* entries;
  i64 n_panels;
  DEVICE Entry& operator()(i64 row, i64 column) const {
    return entries[column / PANEL * n_panels * BLOCK + row * PANEL + column % PANEL];
  }
};

// sums += panel times the block with entries weight(i, j), over the first `n_rows` rows of both.
// A lane touches only its own slices of `sums`.
template <class Real, class Weight>
DEVICE void add_product(const Real* __restrict__ panel, Weight weight, i64 n_rows, Real* __restrict__ sums) {
  typedef Slice<Real> Slice;
  typedef typename Slice::Own Own;
  Own weights[PANEL];
  for (int flip = 0; flip < PANEL; ++flip)
    for (int entry = 0; entry < Slice::SIZE; ++entry)
      ((Real*)&weights[flip])[entry] = weight(Slice::column(entry) ^ flip, Slice::column(entry));
  for (i64 at : Team::range(Slice::of({0, n_rows}))) {
    prefetch_ahead((const Own*)panel + at);
    Own sum = ((Own*)sums)[at];
    for (int flip = 0; flip < PANEL; ++flip) sum += weights[flip] * Slice::partners((const Own*)panel, at, flip).own;
    ((Own*)sums)[at] = sum;
  }
}

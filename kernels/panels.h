// Tall matrices of 8 columns, and the products that a block eigensolver takes of them.
//
// A row of a panel is one 32-byte sector in float32. On the host a lane holds the whole row, in one
// vector register. On a GPU 8 neighbouring lanes hold an entry each, and a squad works on 4 rows.
#pragma once
#include "team.h"

constexpr int PANEL = 8, BLOCK = PANEL * PANEL;
constexpr int OWNED = ONE_LANE ? PANEL : 1;  // entries of a row that one lane holds
constexpr int SHARERS = PANEL / OWNED;       // lanes that hold one row
constexpr int SQUAD_ROWS = WARP / SHARERS;
constexpr i64 ROWS_AHEAD = 128;
constexpr i64 RUN = 64;  // terms summed in the panel's precision before the sum moves to float64

// Brings an array into the host's cache in order, which is faster than meeting it in a random order.
template <class T> DEVICE void prefetch_all(const T* values, i64 n) {
  for (i64 i = 0; ONE_LANE && i < n; i += 64 / sizeof(T)) prefetch(values + i);
}

DEVICE int first_owned() { return Team::lane() % SHARERS * OWNED; }
DEVICE Range squad_rows(Span rows) { return {rows.begin + Squad::lane() / SHARERS, rows.end, SQUAD_ROWS}; }
DEVICE Range team_rows(Span rows) { return {rows.begin + Team::lane() / SHARERS, rows.end, Team::size() / SHARERS}; }

// The compiler's own vector type, because its vectoriser does not find the same code from plain loops.
template <class Real, int N> struct Entries {
  typedef Real Type __attribute__((vector_size(N * sizeof(Real)), aligned(sizeof(Real)), may_alias));
};
template <class Real> struct Entries<Real, 1> {
  typedef Real Type;
};

// A lane's part of a row.
template <class Real> struct Part {
  typedef typename Entries<Real, OWNED>::Type Own;
  Own own;

  DEVICE static Part load(const Real* panel, i64 row) { return {*(const Own*)(panel + row * PANEL + first_owned())}; }
  DEVICE void store(Real* panel, i64 row) const { *(Own*)(panel + row * PANEL + first_owned()) = own; }
  DEVICE void add(const Part& other, Real times = 1) { own += times * other.own; }

  template <class To> DEVICE Part<To> as() const {
    Part<To> converted;
    for (int i = 0; i < OWNED; ++i) ((To*)&converted.own)[i] = ((const Real*)&own)[i];
    return converted;
  }

  // Stores the sum of the squad's parts. A squad collective.
  DEVICE void store_total(Real* panel, i64 row) {
    Real& entry = *(Real*)&own;
    for (int gap = SHARERS; gap < WARP; gap *= 2) entry += Squad::broadcast(entry, Squad::lane() ^ gap);
    if (Squad::lane() < SHARERS) store(panel, row);
  }
};

// The sum of a few of the rows that `indices` names, dealt over a squad.
// Meanwhile it fetches the indices that lie `ahead` entries further on.
template <class Real> DEVICE Part<Real> sum_run(const Real* panel, const i32* indices, Span arcs, i64 ahead) {
  Part<Real> sums[4] = {};
  i64 arc = arcs.begin + Squad::lane() / SHARERS;
  for (; arc + 3 * SQUAD_ROWS < arcs.end; arc += 4 * SQUAD_ROWS) {
    prefetch(indices + arc + ahead);
    for (int k = 0; k < 4; ++k) sums[k].add(Part<Real>::load(panel, indices[arc + k * SQUAD_ROWS]));
  }
  prefetch(indices + arcs.end + ahead);
  // The last rows are weighted by 0 or 1, which costs less than a mispredicted loop.
  for (int k = 0; k < 3 && arcs.size() > 0; ++k, arc += SQUAD_ROWS)
    sums[k].add(Part<Real>::load(panel, indices[smaller(arc, arcs.end - 1)]), arc < arcs.end);
  return {sums[0].own + sums[1].own + (sums[2].own + sums[3].own)};
}

// The same for any number of rows.
template <class Real> DEVICE Part<Real> sum_rows(const Real* panel, const i32* indices, Span arcs, i64 ahead) {
  if (arcs.size() <= 4 * RUN) return sum_run(panel, indices, arcs, ahead);
  Part<f64> total = {};
  for (i64 begin = arcs.begin; begin < arcs.end; begin += 4 * RUN)
    total.add(sum_run(panel, indices, {begin, smaller(begin + 4 * RUN, arcs.end)}, 4 * RUN).template as<f64>());
  return total.as<Real>();
}

// block = left' right over some rows. A squad collective.
template <class Real> DEVICE void cross(const Real* left, const Real* right, Span rows, f64* block) {
  Part<f64> totals[PANEL] = {};
  for (i64 begin = rows.begin; begin < rows.end; begin += RUN * SQUAD_ROWS) {
    Part<Real> sums[PANEL] = {};
    for (i64 row : squad_rows({begin, smaller(begin + RUN * SQUAD_ROWS, rows.end)})) {
      prefetch(left + (row + ROWS_AHEAD) * PANEL);
      const Part<Real> part = Part<Real>::load(right, row);
      for (int i = 0; i < PANEL; ++i) sums[i].add(part, left[row * PANEL + i]);
    }
    for (int i = 0; i < PANEL; ++i) totals[i].add(sums[i].template as<f64>());
  }
  for (int i = 0; i < PANEL; ++i) totals[i].store_total(block, i);
}

// A slot's matrix of small blocks: one tall panel for each 8 columns.
template <class Entry> struct Blocks {
  Entry* entries;
  i64 n_panels;
  DEVICE Entry& operator()(i64 row, i64 column) const {
    return entries[column / PANEL * n_panels * BLOCK + row * PANEL + column % PANEL];
  }
};

// sums += panel times the block with entries weight(i, j), over the first `n_rows` rows of both.
// A lane touches only its own entries of `sums`.
template <class Real, class Weight>
DEVICE void add_product(const Real* __restrict__ panel, Weight weight, i64 n_rows, Real* __restrict__ sums) {
  Part<Real> weights[PANEL];
  for (int i = 0; i < PANEL; ++i)
    for (int j = 0; j < OWNED; ++j) ((Real*)&weights[i].own)[j] = weight(i, first_owned() + j);
  for (i64 row : team_rows({0, n_rows})) {
    prefetch(panel + (row + ROWS_AHEAD) * PANEL);
    Part<Real> sum = Part<Real>::load(sums, row);
    for (int i = 0; i < PANEL; ++i) sum.add(weights[i], panel[row * PANEL + i]);
    sum.store(sums, row);
  }
}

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
constexpr i64 RUN = 64;  // terms summed in the panel's precision before the sum moves to float64

DEVICE int first_owned() { return Team::lane() % SHARERS * OWNED; }
DEVICE Range squad_rows(Span rows) { return {rows.begin + Squad::lane() / SHARERS, rows.end, SQUAD_ROWS}; }
DEVICE Range team_rows(Span rows) { return {rows.begin + Team::lane() / SHARERS, rows.end, Team::size() / SHARERS}; }

// A lane's part of a row.
template <class Real> struct Part {
  Real at[OWNED];

  template <class From> DEVICE static Part load(const From* panel, i64 row) {
    Part part;
    for (int i = 0; i < OWNED; ++i) part.at[i] = panel[row * PANEL + first_owned() + i];
    return part;
  }
  template <class To> DEVICE void store(To* panel, i64 row) const {
    for (int i = 0; i < OWNED; ++i) panel[row * PANEL + first_owned() + i] = at[i];
  }
  template <class From> DEVICE void add(const Part<From>& other, Real times = 1) {
    for (int i = 0; i < OWNED; ++i) at[i] += times * other.at[i];
  }
  // Sums over the rows that a squad holds. A squad collective.
  DEVICE void sum_over_squad() {
    for (int gap = SHARERS; gap < WARP; gap *= 2) at[0] += Squad::broadcast(at[0], Squad::lane() ^ gap);
  }
  template <class To> DEVICE void store_once(To* panel, i64 row) const {
    if (Squad::lane() < SHARERS) store(panel, row);
  }
};

// The sum of the rows that `indices` names. A squad collective.
template <class Real> DEVICE Part<f64> sum_rows(const Real* panel, const i32* indices, Span arcs) {
  Part<f64> total = {};
  for (i64 begin = arcs.begin; begin < arcs.end; begin += 4 * RUN) {
    const i64 end = smaller(begin + 4 * RUN, arcs.end);
    Part<Real> sums[4] = {};
    i64 arc = begin + Squad::lane() / SHARERS;
    for (; arc + 3 * SQUAD_ROWS < end; arc += 4 * SQUAD_ROWS)
      for (int k = 0; k < 4; ++k) sums[k].add(Part<Real>::load(panel, indices[arc + k * SQUAD_ROWS]));
    for (; arc < end; arc += SQUAD_ROWS) sums[0].add(Part<Real>::load(panel, indices[arc]));
    sums[0].add(sums[1]), sums[2].add(sums[3]), sums[0].add(sums[2]);
    total.add(sums[0]);
  }
  total.sum_over_squad();
  return total;
}

// block = left' right over some rows. A squad collective.
template <class Real> DEVICE void cross(const Real* left, const Real* right, Span rows, f64* block) {
  Part<f64> totals[PANEL] = {};
  for (i64 begin = rows.begin; begin < rows.end; begin += RUN * SQUAD_ROWS) {
    Part<Real> sums[PANEL] = {};
    for (i64 row : squad_rows({begin, smaller(begin + RUN * SQUAD_ROWS, rows.end)})) {
      const Part<Real> part = Part<Real>::load(right, row);
      for (int i = 0; i < PANEL; ++i) sums[i].add(part, left[row * PANEL + i]);
    }
    for (int i = 0; i < PANEL; ++i) totals[i].add(sums[i]);
  }
  for (int i = 0; i < PANEL; ++i) {
    totals[i].sum_over_squad();
    totals[i].store_once(block, i);
  }
}

// sums += panel block, over the first `n_rows` rows of both. A lane touches only its own entries of `sums`.
template <class Real>
DEVICE void add_product(const Real* __restrict__ panel, const f64* block, i64 n_rows, Real* __restrict__ sums) {
  Part<Real> weights[PANEL];
  for (int i = 0; i < PANEL; ++i) weights[i] = Part<Real>::load(block, i);
  for (i64 row : team_rows({0, n_rows})) {
    Part<Real> sum = Part<Real>::load(sums, row);
    for (int i = 0; i < PANEL; ++i) sum.add(weights[i], panel[row * PANEL + i]);
    sum.store(sums, row);
  }
}

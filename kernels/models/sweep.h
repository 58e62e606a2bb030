// Small least-squares problems by the sweep operator (Goodnight, 1979), one problem to a team.
//
// The matrix holds the cross-products of the columns, with the response last. Once a set of columns
// is swept, entry (j, k) is the coefficient of swept column j in the regression of unswept column k,
// the last diagonal entry is the residual sum of squares, and the swept block is minus its inverse.
//
// Every squad takes sums and maxima for itself, so they do not depend on the team's size.
#pragma once
#include "primitives/team.h"

// A column is collinear once the swept ones explain all but this share of its sum of squares.
constexpr f64 COLLINEAR = 1e-11;
constexpr f64 SWEPT = -1;

struct Sweeper {
  i64 width;
  f64* matrix;
  f64* rates;  // 1 / the sum of squares of a column that may be swept, 0 if it may not, or SWEPT
  f64* pivot_row;

  DEVICE Sweeper(Arena& arena, i64 columns)
      : width(columns),
        matrix(arena.take<f64>(width * width)),
        rates(arena.take<f64>(width)),
        pivot_row(arena.take<f64>(width)) {}

  DEVICE f64& operator()(i64 row, i64 column) const { return matrix[row * width + column]; }
  DEVICE i64 response() const { return width - 1; }
  DEVICE bool is_swept(i64 column) const { return rates[column] == SWEPT; }
  DEVICE bool is_waiting(i64 column) const { return rates[column] > 0; }
  DEVICE f64 coefficient(i64 column) const { return is_swept(column) ? (*this)(column, response()) : 0; }

  DEVICE void sweep(const Team& team, i64 pivot) const {
    team.sync();
    for (i64 j : team.range(width)) pivot_row[j] = (*this)(pivot, j);
    team.sync();
    const f64 inverse = 1 / pivot_row[pivot];
    for (i64 i : team.by_squad({0, width})) {
      f64* row = matrix + i * width;
      const f64 factor = i == pivot ? -inverse : pivot_row[i] * inverse;
      if (i == pivot)
        for (i64 j : Squad::range(width)) row[j] = 0;
      for (i64 j : Squad::range(width)) row[j] -= factor * pivot_row[j];
      if (pivot % Squad::size() == Squad::lane()) row[pivot] = factor;
    }
    if (team.leader()) rates[pivot] = SWEPT;
    team.sync();
  }

  // Sweeps the least explained column, again and again, until only collinear ones wait.
  DEVICE void sweep_independent(const Team& team) const {
    for (team.sync();;) {
      f64 best = COLLINEAR;
      i64 pivot = width;
      for (i64 j : Squad::range(width)) {
        const f64 unexplained = is_waiting(j) ? (*this)(j, j) * rates[j] : 0;
        if (unexplained > best) best = unexplained, pivot = j;
      }
      pivot = Squad::min(best == Squad::max(best) ? pivot : width);
      if (pivot == width) return team.sync();
      sweep(team, pivot);
    }
  }
};

template <class Term> DEVICE f64 squad_total(i64 n, Term term) {
  f64 total = 0;
  for (i64 j : Squad::range(n)) total += term(j);
  return Squad::sum(total);
}

// Of all the solutions of a swept problem, the one with the least sum of cost(j) * coefficient(j)^2.
// The collinear columns' coefficients are free, and choosing them is a second least-squares problem.
template <class Cost>
DEVICE void least_norm_solution(const Team& team, Sweeper solved, Sweeper free, Cost cost, f64* coefficients) {
  const i64 width = solved.width, response = solved.response();
  const bool is_unique = squad_total(width, [&](i64 j) { return solved.is_waiting(j); }) == 0;
  if (!is_unique) {
    const auto takes_part = [&](i64 j) { return solved.is_waiting(j) || j == response; };
    for (i64 a : team.by_squad({0, width}))
      for (i64 b : Squad::range(width)) {
        f64 product = a == b && solved.is_waiting(a) ? cost(a) : 0;
        for (i64 j = takes_part(a) && takes_part(b) ? 0 : width; j < width; ++j)
          if (solved.is_swept(j)) product += cost(j) * solved(j, a) * solved(j, b);
        free(a, b) = product;
        if (a == b) free.rates[a] = solved.is_waiting(a) ? 1 / product : 0;
      }
    free.sweep_independent(team);
  }
  for (i64 j : team.range(response)) {
    f64 coefficient = is_unique || solved.is_swept(j) ? solved.coefficient(j) : free.coefficient(j);
    for (i64 k = is_unique || !solved.is_swept(j) ? width : 0; k < width; ++k)
      if (free.is_swept(k)) coefficient -= solved(j, k) * free.coefficient(k);
    coefficients[j] = coefficient;
  }
}

// The part of block Lanczos that is small: one team for each subgraph's slot.
//
// The method is band Lanczos with thick restarts (Wu and Simon, 2000), reorthogonalised in full by
// repeated block Gram-Schmidt with a Cholesky QR. These kernels turn the tiles' inner products into
// weights, which `mix` in eigen_tiles.cu applies.
//
// Per slot, `projected[source]` is a matrix of n_panels * 4 rows and 4 columns: A times panel
// `source` in terms of the basis. The weights for an output panel have the same shape.
#include "embedding/slots.h"
#include "embedding/symmetric.h"

constexpr i64 MAX_PASSES = 32;

// Sums the tiles' inner products for the first `count` panels. If `folded`, each fold's first tile has its sum.
DEVICE void sum_crosses(const f64* crosses, Span tiles, bool folded, i64 n_panels, i64 count, f64* sums) {
  for (i64 i : Team::range(count * BLOCK)) {
    f64 sum = 0;
    for (i64 tile = tiles.begin; tile < tiles.end; tile += folded ? FOLD : 1)
      sum += crosses[tile * n_panels * BLOCK + i];
    sums[i] = sum;
  }
  Team::sync();
}

// The upper triangle R with W - V H = Q R, where W is the new panel and V the earlier ones.
struct Triangle {
  // A column that keeps less of its squared length is mostly rounding error until the next pass.
  static constexpr f64 WEAK = 1e-4;
  // The most that multiplying by the inverse may magnify rounding errors.
  static constexpr f64 GROWTH = 8;
  // One that keeps more has lost nothing to cancellation, and needs no further pass.
  static constexpr f64 CLEAN = 0.6;

  f64 gram[PANEL][PANEL];  // of W - V H
  f64 factor[PANEL][PANEL], inverse[PANEL][PANEL];
  f64 lengths[PANEL];  // of W's columns; 0 drops one

  // Any invertible triangle keeps the identity, so a doubtful row is left diagonal.
  // Returns whether Q is orthonormal to working precision.
  DEVICE bool decompose() {
    bool clean = true;
    for (int j = 0; j < PANEL; ++j) {
      f64* row = factor[j];
      for (int l = 0; l < PANEL; ++l) {
        row[l] = l >= j && lengths[j] > 0 && lengths[l] > 0 ? gram[j][l] : 0;
        for (int k = 0; k < j && l >= j; ++k) row[l] -= factor[k][j] * factor[k][l];
      }
      if (lengths[j] == 0) continue;
      const f64 kept = row[j] / (lengths[j] * lengths[j]);
      bool doubtful = kept < WEAK;
      for (int l = j + 1; l < PANEL; ++l) doubtful |= fabs(row[l]) * lengths[j] > GROWTH * row[j] * lengths[l];
      row[j] = lengths[j] * sqrt(larger(kept, WEAK));
      for (int l = j + 1; l < PANEL; ++l) row[l] = doubtful ? 0 : row[l] / row[j];
      clean &= kept > CLEAN && !doubtful;
    }
    return clean;
  }

  DEVICE f64 longest() const { return larger(larger(lengths[0], lengths[1]), larger(lengths[2], lengths[3])); }

  // A team collective.
  DEVICE void invert() {
    Team::sync();
    for (i64 l : Team::range(PANEL))
      for (int j = PANEL - 1; j >= 0; --j) {
        f64 rest = j == l;
        for (int k = j + 1; k <= l; ++k) rest -= factor[j][k] * inverse[k][l];
        inverse[j][l] = lengths[j] > 0 ? rest / factor[j][j] : 0;
      }
    Team::sync();
  }
};

// Zeroes a block of inner products that are all no more than rounding, which spares `mix` its panel.
DEVICE void drop_if_negligible(f64* block, const f64* lengths, f64 rounding) {
  for (int entry = 0; entry < BLOCK; ++entry)
    if (fabs(block[entry]) > rounding * lengths[entry % PANEL]) return;
  for (int entry = 0; entry < BLOCK; ++entry) block[entry] = 0;
}

// Before the first pass, the product is the parts that `multiply` took out, plus all of panel `target`.
DEVICE void start_coordinates(Blocks<f64> projection, Product product, i64 target) {
  const i64 source = product.source, known = product.known;
  f64* column = &projection(0, source * PANEL);
  for (i64 entry : Team::range(projection.n_panels * BLOCK)) {
    const i64 row = entry / PANEL, j = entry % PANEL;
    const bool subtracted = row >= known * PANEL && row < source * PANEL;
    column[entry] = subtracted ? projection(source * PANEL + j, row) : row == target * PANEL + j;
  }
}

// The lengths of W and the Gram matrix of W - V H, from `sums`: H, then W'W.
DEVICE void measure_remainder(f64* sums, i64 target, f64 rounding, Triangle& triangle) {
  const f64* gram = sums + target * BLOCK;
  for (i64 j : Team::range(PANEL)) triangle.lengths[j] = sqrt(gram[j * (PANEL + 1)]);
  Team::sync();
  for (i64 panel : Team::range(target)) drop_if_negligible(sums + panel * BLOCK, triangle.lengths, rounding);
  Team::sync();
  for (i64 entry : Team::range(BLOCK)) {
    const int j = entry / PANEL, l = entry % PANEL;
    f64 rest = gram[entry];
    for (i64 row = 0; row < target * PANEL; ++row) rest -= sums[row * PANEL + j] * sums[row * PANEL + l];
    triangle.gram[j][l] = rest;
  }
  Team::sync();
}

// Drops the columns of W that carry no more than `floor` of the original panel.
DEVICE void drop_spent_columns(Triangle& triangle, const f64* carried, f64 floor) {
  for (int j = 0; j < PANEL; ++j) {
    f64 share = 0;
    for (int l = 0; l < PANEL; ++l) share = larger(share, fabs(carried[j * PANEL + l]));
    if (share * triangle.lengths[j] <= floor) triangle.lengths[j] = 0;
  }
}

// The weights that make Q = (W - V H) R^-1. W's share of the original panel moves to V and Q.
DEVICE void plan_pass(const f64* sums, const Triangle& triangle, i64 target, f64* column, f64* mixing) {
  f64* carried = column + target * BLOCK;
  for (i64 entry : Team::range(target * BLOCK)) {
    const f64* along = sums + entry / PANEL * PANEL;
    f64 weight = 0, moved = 0;
    for (int j = 0; j < PANEL; ++j) {
      weight -= along[j] * triangle.inverse[j][entry % PANEL];
      moved += along[j] * carried[j * PANEL + entry % PANEL];
    }
    mixing[entry] = weight;
    column[entry] += moved;
  }
  Team::sync();
  for (i64 l : Team::range(PANEL))
    for (int j = 0; j < PANEL; ++j) {
      f64 share = 0;
      for (int k = j; k < PANEL; ++k) share += triangle.factor[j][k] * carried[k * PANEL + l];
      carried[j * PANEL + l] = share;
      mixing[target * BLOCK + j * PANEL + l] = triangle.inverse[j][l];
    }
}

// One pass of orthonormalising the target against the panels before it, given their inner products `sums`.
// After every pass, the product equals the basis times its column of `projection`. Returns whether it is the last.
// A column is dropped once it carries less than `rounding` of the product's longest.
OUTLINED bool orthonormalize(Progress& now, Product product, f64* sums, f64 rounding, Triangle& triangle,
                             Blocks<f64> projection, f64* weights) {
  f64* column = &projection(0, product.source * PANEL);
  if (!now.passes) start_coordinates(projection, product, now.target);
  measure_remainder(sums, now.target, rounding, triangle);
  bool clean = false;
  if (Team::leader()) {  // whose copy of the progress is the one that is kept
    if (!now.passes) now.longest = triangle.longest();
    drop_spent_columns(triangle, column + now.target * BLOCK, rounding * now.longest);
    clean = triangle.decompose();
  }
  triangle.invert();
  plan_pass(sums, triangle, now.target, column, weights);
  return Team::any(clean);
}

// An entry of Ritz pair j's residual: the part of A y in the `width` panels not yet multiplied.
DEVICE f64 residual_entry(const SymmetricEigen& ritz, Blocks<f64> projection, i64 width, i64 j, i64 row) {
  f64 entry = 0;
  for (i64 i = ritz.n - width * PANEL; i < ritz.n; ++i)
    entry += projection(ritz.n + row, i) * ritz.vectors[j * ritz.n + i];
  return entry;
}

DEVICE f64 residual_of(const SymmetricEigen& ritz, Blocks<f64> projection, i64 width, i64 j) {
  f64 squares = 0;
  for (i64 row = 0; row < width * PANEL; ++row) {
    const f64 entry = residual_entry(ritz, projection, width, j, row);
    squares += entry * entry;
  }
  return squares == squares ? sqrt(squares) : infinity();
}

// The largest residual of the `needed` pairs. The first counts for more: it seldom converges last, and a
// regular graph's is to come out constant. The two ends of the spectrum converge at their own rates, so
// the `rival`, the next pair at the other end, counts too while it could overtake the last needed one.
DEVICE f64 largest_residual(const SymmetricEigen& ritz, Blocks<f64> projection, i64 width, i64 needed, i64 rival) {
  constexpr f64 FIRST_WEIGHT = 16;
  f64 largest = 0;
  for (i64 j : Team::range(larger(needed, rival + 1))) {
    const f64 residual = residual_of(ritz, projection, width, j);
    if (j < needed || (j == rival && fabs(ritz.values[j]) + residual >= fabs(ritz.values[needed - 1])))
      largest = larger(largest, j ? residual : FIRST_WEIGHT * residual);
  }
  return Team::max(largest);
}

// Whether the newest block is short of rank. One step before the Krylov space is exhausted, some copies
// of a repeated eigenvalue are already exact while the others have yet to show, so that step is needed.
DEVICE bool is_running_out(Blocks<f64> projection, i64 n, i64 width) {
  f64 least = infinity(), most = 0;
  for (i64 i = 0; i < width * PANEL; ++i) {
    const f64 pivot = fabs(projection(n + i, n - width * PANEL + i));
    least = smaller(least, pivot), most = larger(most, pivot);
  }
  return least < 0.01 * most;
}

// Which of the Ritz pairs, in their order, matter.
struct Wanted {
  i64 rank;    // those that are not zero
  i64 needed;  // the first d, and their repeats
  i64 rival;   // the next at the other end of the spectrum, or -1
};

DEVICE Wanted find_ritz_values(SymmetricEigen& ritz, Blocks<f64> projection, i64 kept, i64 d, bool positive, f64 tie) {
  for (i64 i = 0; i < ritz.n; ++i)
    for (i64 j : Team::range(ritz.n)) ritz.matrix[i * ritz.n + j] = projection(smaller(i, j), larger(i, j));
  ritz.find_values(kept, positive, tie);
  const i64 rank = count_nonzero(ritz.values, kept, positive, tie);
  i64 needed = d, rival = -1;
  while (needed < rank && fabs(ritz.values[needed] - ritz.values[d - 1]) <= tie * ritz.norm()) ++needed;
  for (i64 j = rank - 1; j >= needed; --j) rival = ritz.values[j] * ritz.values[d - 1] < 0 ? j : rival;
  return {rank, needed, rival};
}

DEVICE void find_ritz_vectors(SymmetricEigen& ritz, i64 count) {
  const f64 resolution = 128.0 / (1LL << ritz.bits);
  for (i64 i : Team::range(count * ritz.n)) ritz.vectors[i] = start_entry(0, 0, i);
  Team::sync();
  ritz.find_vectors(count, resolution);
}

// The weights that make the first `used` Ritz vectors, and their values. The rest of the `kept` are zero.
DEVICE void store_pairs(const SymmetricEigen& ritz, i64 used, i64 kept, Blocks<f64> mixing, f64* values) {
  for (i64 j = 0; j < kept; ++j)
    for (i64 i : Team::range(ritz.n)) mixing(i, j) = j < used ? ritz.vectors[j * ritz.n + i] : 0;
  for (i64 j : Team::range(kept)) values[j] = j < used ? ritz.values[j] : 0;
}

// After a restart, A times a Ritz vector is its value times itself, plus its residual.
DEVICE void restart_projection(const SymmetricEigen& ritz, Blocks<f64> projection, i64 width, i64 kept) {
  for (i64 j = 0; j < kept; ++j) {
    for (i64 i : Team::range(kept)) projection(i, j) = i == j ? ritz.values[j] : 0;
    for (i64 i : Team::range(width * PANEL)) projection(kept + i, j) = residual_entry(ritz, projection, width, j, i);
  }
}

struct Goal {
  i64 d, positive;
  f64 tolerance, tie;  // relative to the norm
  i64 max_steps;
  bool steps_are_cheap;  // beside a test of convergence
};

// The Rayleigh-Ritz step after a block. A slot has converged when its d leading pairs, and their repeats, have
// residuals within the tolerance. Then, at its last step, or when its basis is full, it gets Ritz weights.
DEVICE void find_ritz_pairs(Progress& now, const Goal& goal, i64 width, i64 kept_panels, SymmetricEigen& ritz,
                            Blocks<f64> projection, Blocks<f64> weights, f64* values) {
  constexpr i64 CONFIRMING = -1;
  const i64 applied = now.target - width, kept = kept_panels * PANEL;
  const bool full = now.target == projection.n_panels, last = ++now.steps >= goal.max_steps;
  if (applied < kept_panels || (!full && !last && now.pause > 0 && now.pause--)) return;

  ritz.n = applied * PANEL;
  const Wanted wanted = find_ritz_values(ritz, projection, kept, goal.d, goal.positive, goal.tie);
  find_ritz_vectors(ritz, full ? kept : larger(wanted.needed, wanted.rival + 1));
  const f64 residual = largest_residual(ritz, projection, width, wanted.needed, wanted.rival);
  const bool accurate = residual <= goal.tolerance * ritz.norm();
  const bool converged = accurate && (now.pause == CONFIRMING || !is_running_out(projection, ritz.n, width));
  // A step rarely gains a whole digit, so there is no need to look again before it could have.
  const f64 digits_left = fmin(log10(residual / (goal.tolerance * ritz.norm())), 3.0);
  now.pause = accurate ? CONFIRMING : i64(digits_left * (goal.steps_are_cheap ? 2 : 1));
  if (converged || last) {
    store_pairs(ritz, smaller(wanted.needed, wanted.rank), kept, weights, values);
    now.status = converged ? CONVERGED : UNSOLVED, now.inputs = applied, now.mixed = 0;
  } else if (full) {
    store_pairs(ritz, kept, kept, weights, values);
    restart_projection(ritz, projection, width, kept);
    now.restarts_now = true, now.inputs = applied, now.target = kept_panels + width;
  }
}

// Plans each running slot's pass, and after the last pass of a block, tests it.
KERNEL(plan_round, const i64* slots, const f64* crosses, i64 folded, i64 n_panels, i64 kept_panels, i64 width, i64 d,
       i64 positive, f64 tolerance, f64 tie, i64 max_steps, f64 rounding, i64* progress, f64* projected,
       f64* pass_weights, f64* ritz_weights, f64* ritz_values) {
  SCRATCH(f64* sums = fast.take<f64>(n_panels * BLOCK); Triangle* triangle = fast.take<Triangle>(1);
          SymmetricEigen ritz(fast, kept_panels <= 4 ? fast : slow, (n_panels - width) * PANEL, kept_panels * PANEL));
  ritz.bits = smaller(ritz.bits, int(14 - log2(rounding)));
  for (i64 slot : team.tasks()) {
    Progress now = ((Progress*)progress)[slot];
    if (now.status != RUNNING) continue;
    const Blocks<f64> projection = {projected + slot * n_panels * n_panels * BLOCK, n_panels};
    const Blocks<f64> weights = {ritz_weights + slot * kept_panels * n_panels * BLOCK, n_panels};
    f64* values = ritz_values + slot * kept_panels * PANEL;
    const Span tiles = ((const Slot*)slots)[slot].tiles;
    const Goal goal = {d, positive, tolerance, tie, max_steps, tiles.size() <= 4};
    sum_crosses(crosses, tiles, folded, n_panels, now.target + 1, sums);
    const bool clean = orthonormalize(now, Product(now.target, width, kept_panels), sums, rounding, *triangle,
                                      projection, pass_weights + slot * n_panels * BLOCK);
    now.mixed = now.target + 1, now.restarts_now = false;
    now.passes = clean ? 0 : now.passes + 1, now.target += clean;
    if (clean && now.target > width && now.target % width == 0)
      find_ritz_pairs(now, goal, width, kept_panels, ritz, projection, weights, values);
    if (now.passes == MAX_PASSES) {
      store_pairs(ritz, 0, kept_panels * PANEL, weights, values);
      now.status = UNSOLVED, now.inputs = now.mixed = 0;
    }
    if (team.leader()) ((Progress*)progress)[slot] = now;
  }
}

// Makes column j a unit vector orthogonal to the earlier ones, unless it is zero.
DEVICE void orthonormalize_column(Blocks<f64> mixing, i64 n_rows, i64 j) {
  for (i64 earlier = 0; earlier <= j; ++earlier) {
    f64 along = 0;
    for (i64 i : Team::range(n_rows)) along += mixing(i, earlier) * mixing(i, j);
    along = Team::sum(along);
    if (along == 0) continue;
    for (i64 i : Team::range(n_rows))
      mixing(i, j) = earlier < j ? mixing(i, j) - along * mixing(i, earlier) : mixing(i, j) / sqrt(along);
  }
}

// Weights for the 4 columns of output panel `panel`, given the Ritz vectors' inner products with
// those columns' start vectors. A column is its start vector's projection on its eigenspace, less
// the earlier columns, so rounding has no say in the choice within a repeated eigenspace.
KERNEL(choose_columns, const i64* slots, const f64* crosses, i64 folded, i64 n_panels, i64 kept_panels, i64 panel,
       i64 d, f64 tie, const f64* ritz_values, i64* progress, f64* ritz_weights) {
  SCRATCH(f64* sums = fast.take<f64>(kept_panels * BLOCK));
  const i64 kept = kept_panels * PANEL;
  for (i64 slot : team.tasks()) {
    sum_crosses(crosses, ((const Slot*)slots)[slot].tiles, folded, n_panels, kept_panels, sums);
    const f64* values = ritz_values + slot * kept;
    const Blocks<f64> mixing = {ritz_weights + slot * kept_panels * n_panels * BLOCK, n_panels};
    for (i64 j = panel * PANEL; j < (panel + 1) * PANEL; ++j) {
      for (i64 i : team.range(kept)) {
        const bool shared = j < d && values[j] != 0 && fabs(values[i] - values[j]) <= tie * fabs(values[0]);
        mixing(i, j) = shared ? sums[i * PANEL + j % PANEL] : 0;
      }
      if (j < d) orthonormalize_column(mixing, kept, j);
    }
    if (team.leader()) ((Progress*)progress)[slot].inputs = kept_panels;
  }
}

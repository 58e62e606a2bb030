// Ridge regression in which each column has a penalty of its own, for each segment of a ragged batch of rows.
//
// A standardised column's coefficient has a normal prior, whose variance is one of a grid that starts at zero. The
// grid's shares are learnt from all the columns together, so a few strong columns among many useless ones are barely
// shrunk, and many weak ones are shrunk alike. Each round solves the ridge problem by the sweep operator, reads off
// what the data says of each column given the others, and gives it the variance that reproduces its posterior mean.
//
// A row is its features and then one response for each output.
#include "models/sweep.h"

constexpr i64 PRODUCT_ROWS = 8;
constexpr int ROUNDS = 7, SHARE_ROUNDS = 10, VARIANCES = 15;
// At the outset about USEFUL_COLUMNS are expected to matter. That belief counts as PRIOR_COLUMNS columns, and as more
// where the columns outnumber the rows, which then say little of the shares.
constexpr f64 USEFUL_COLUMNS = 6, PRIOR_COLUMNS = 4;
// A column that would keep less than this share of its least-squares coefficient stays out, which saves its sweep.
constexpr f64 LEAST_KEPT = 0.02;
// A column whose spread is below this share of its mean varies only by rounding.
constexpr f64 ROUNDING = 1e-13;
// The cross-products cannot tell a smaller share of the response's sum of squares from none.
constexpr f64 LEAST_NOISE = 1e-14;

// The lower triangle of each segment's centred cross-products. One task for PRODUCT_ROWS rows of it.
KERNEL(centred_products, const i64* offsets, const f64* rows, i64 width, const f64* means, f64* products) {
  SCRATCH(f64* sums = fast.take<f64>(PRODUCT_ROWS * width));
  const i64 n_bands = divide_up(width, PRODUCT_ROWS);
  for (i64 task : team.tasks()) {
    const i64 owner = task / n_bands, first = task % n_bands * PRODUCT_ROWS, end = smaller(first + PRODUCT_ROWS, width);
    const f64* mean = means + owner * width;
    team.fill(sums, PRODUCT_ROWS * width, 0.0);
    for (i64 row = offsets[owner]; row < offsets[owner + 1]; ++row) {
      const f64* values = rows + row * width;
      for (i64 a = first; a < end; ++a) {
        const f64 factor = values[a] - mean[a];
        f64* own = sums + (a - first) * width;
        for (i64 b : team.range(a + 1)) own[b] += factor * (values[b] - mean[b]);
      }
    }
    for (i64 a = first; a < end; ++a)
      for (i64 b : team.range(a + 1)) products[(owner * width + a) * width + b] = sums[(a - first) * width + b];
  }
}

// Relative to the noise, for columns of unit length.
DEVICE f64 grid_variance(int k) { return k == 0 ? 0 : f64(1LL << (k < VARIANCES - 2 ? 2 * k - 2 : 4 * k - 26)); }

DEVICE f64 first_share(int k, i64 n_features) {
  const f64 useful = USEFUL_COLUMNS / (n_features + 2 * USEFUL_COLUMNS);
  return k == 0 ? 1 - useful : useful / f64(1 << k);
}

struct Ridge {
  Sweeper system;
  f64 *scales, *penalties;  // a penalty of 0 keeps its column out
  f64 *precisions, *evidence, *likelihoods;

  DEVICE Ridge(Arena& arena, i64 n_features)
      : system(arena, n_features + 1),
        scales(arena.take<f64>(n_features + 1)),
        penalties(arena.take<f64>(n_features + 1)),
        precisions(arena.take<f64>(n_features)),
        evidence(arena.take<f64>(n_features)),
        likelihoods(arena.take<f64>(n_features * VARIANCES)) {}

  DEVICE i64 n_features() const { return system.response(); }

  template <class Product> DEVICE void solve(const Team& team, Product product) const {
    team.sync();
    for (i64 a : team.by_squad({0, system.width}))
      for (i64 b : Squad::range(a + 1))
        system(a, b) = system(b, a) = product(a, b) * scales[a] * scales[b] + (a == b ? penalties[a] : 0);
    for (i64 j : team.range(system.width)) system.rates[j] = 0;
    team.sync();
    for (i64 j = 0; j < n_features(); ++j)
      if (penalties[j] > 0) system.sweep(team, j);
  }

  // What the data says of each column without its own prior: a precision, and a squared z-score.
  DEVICE void weigh_columns(const Team& team, i64 n_rows) const {
    const i64 y = system.response();
    const f64 paid = squad_total(y, [&](i64 j) { return penalties[j] * system.coefficient(j) * system.coefficient(j); });
    const f64 freedom = squad_total(y, [&](i64 j) { return system.is_swept(j) ? 1 + penalties[j] * system(j, j) : 0; });
    const f64 noise = larger(system(y, y) - paid, LEAST_NOISE) / larger(n_rows - 1 - freedom, 1.0);
    for (i64 j : team.range(y)) {
      const f64 inverse = system.is_swept(j) ? -1 / system(j, j) : 1;
      const f64 precision = system.is_swept(j) ? inverse - penalties[j] : system(j, j), pull = system(j, y) * inverse;
      precisions[j] = precision > COLLINEAR ? precision : 0;
      evidence[j] = precision > COLLINEAR ? pull * pull / (precision * noise) : 0;
      // Relative to the widest prior's exponent, so that none overflows.
      const f64 widest = 1 / (1 + grid_variance(VARIANCES - 1) * precisions[j]);
      for (int k = 0; k < VARIANCES; ++k) {
        const f64 shrunk = 1 / (1 + grid_variance(k) * precisions[j]);
        likelihoods[j * VARIANCES + k] = sqrt(shrunk) * exp(evidence[j] * (widest - shrunk) / 2);
      }
    }
    team.sync();
  }

  // Expectation-maximisation, which every squad does for itself.
  DEVICE void learn_shares(f64* shares, i64 n_rows) const {
    const f64 belief = PRIOR_COLUMNS + 0.04 * n_features() * n_features() / larger(n_rows, 1LL);
    f64 counts[VARIANCES] = {}, all = 0;
    for (i64 j : Squad::range(n_features())) {
      f64 total = 0;
      for (int k = 0; k < VARIANCES; ++k) total += shares[k] * likelihoods[j * VARIANCES + k];
      const f64 weight = precisions[j] > 0 ? 1 / total : 0;
      for (int k = 0; k < VARIANCES; ++k) counts[k] += shares[k] * likelihoods[j * VARIANCES + k] * weight;
    }
    for (int k = 0; k < VARIANCES; ++k) all += counts[k] = Squad::sum(counts[k]) + belief * first_share(k, n_features());
    for (int k = 0; k < VARIANCES; ++k) shares[k] = counts[k] / all;
  }

  DEVICE void set_penalties(const Team& team, const f64* shares) const {
    for (i64 j : team.range(n_features())) {
      f64 shrunk = 0, kept = 0;
      for (int k = 0; k < VARIANCES; ++k) {
        const f64 part = shares[k] * likelihoods[j * VARIANCES + k] / (1 + grid_variance(k) * precisions[j]);
        shrunk += part, kept += part * grid_variance(k);
      }
      // Halfway on a log scale, or columns that stand in for each other would swing in and out together.
      const f64 penalty = penalties[j] > 0 ? sqrt(penalties[j] * shrunk / kept) : shrunk / kept;
      const f64 damped_in = precisions[j] + (penalties[j] > 0 ? penalties[j] : 0);
      penalties[j] = precisions[j] > 0 && damped_in > LEAST_KEPT * penalty ? penalty : 0;
    }
  }
};

// One task for each segment and output. `coefficients` are an intercept and then slopes, about the means.
// `left_out` is each row's prediction from the other rows, at the same penalties.
KERNEL(fit_ridge, const i64* offsets, const f64* rows, i64 n_features, i64 n_outputs, const f64* means,
       const f64* products, f64* coefficients, f64* evidence, f64* left_out) {
  SCRATCH(const Ridge ridge(slow, n_features); f64* squad_rows = fast.take_per_squad<f64>(2 * n_features));
  const i64 width = n_features + n_outputs;
  const Sweeper& system = ridge.system;
  for (i64 fit : team.tasks()) {
    const i64 owner = fit / n_outputs, output = fit % n_outputs, n = segment(offsets, owner).size();
    const auto column = [&](i64 j) { return j < n_features ? j : j + output; };
    const auto product = [&](i64 a, i64 b) { return products[(owner * width + column(a)) * width + column(b)]; };
    const auto mean = [&](i64 j) { return means[owner * width + column(j)]; };
    for (i64 j : team.range(n_features + 1)) {
      const f64 length = sqrt(product(j, j));
      ridge.scales[j] = length > ROUNDING * fabs(mean(j)) * sqrt(f64(n)) && length < infinity() ? 1 / length : 0;
      ridge.penalties[j] = 0;
    }

    f64 shares[VARIANCES];
    for (int k = 0; k < VARIANCES; ++k) shares[k] = first_share(k, n_features);
    ridge.solve(team, product);
    for (int round = 0; round < ROUNDS; ++round) {
      ridge.weigh_columns(team, n);
      for (int again = 0; again < SHARE_ROUNDS; ++again) ridge.learn_shares(shares, n);
      ridge.set_penalties(team, shares);
      ridge.solve(team, product);
    }

    f64* slopes = coefficients + fit * (n_features + 1) + 1;
    if (team.leader()) slopes[-1] = mean(n_features);
    for (i64 j : team.range(n_features)) {
      slopes[j] = system.coefficient(j) * ridge.scales[j] * sqrt(product(n_features, n_features));
      evidence[fit * n_features + j] = ridge.evidence[j];
    }
    team.sync();

    f64 *centred = squad_rows, *solved = centred + n_features;
    for (i64 row : team.by_squad(segment(offsets, owner))) {
      const f64* values = rows + row * width;
      for (i64 j : Squad::range(n_features)) centred[j] = values[j] - mean(j), solved[j] = 0;
      Squad::sync();
      for (i64 a = 0; a < n_features; ++a) {
        const f64 factor = centred[a] * ridge.scales[a];
        for (i64 b : Squad::range(system.is_swept(a) ? n_features : 0)) solved[b] -= factor * system(a, b);
      }
      const f64 leverage = 1.0 / n + squad_total(n_features, [&](i64 j) {
        return system.is_swept(j) ? solved[j] * centred[j] * ridge.scales[j] : 0;
      });
      const f64 y = values[column(n_features)];
      const f64 error = y - mean(n_features) - squad_total(n_features, [&](i64 j) { return centred[j] * slopes[j]; });
      if (Squad::leader()) left_out[row * n_outputs + output] = y - error / larger(1 - leverage, 0.5 / n);
    }
  }
}

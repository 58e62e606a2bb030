// Penalised, weighted least squares for each segment of a ragged batch of rows.
//
// A fit is one segment and one output (a quantile level or a class). Its columns are an intercept,
// the features and the response, each shifted and scaled by the segment's frame. Rows pass through
// a column-major tile, and one lane sums each cross-product in a fixed order. Segments longer than
// PIECE rows are summed by several teams. sweep.h solves the normal equations.
//
// Quantile and logistic regression repeat this with weights from the previous round's coefficients.
// The last `n_curved` features share a ridge penalty that generalised cross-validation chooses
// (Golub, Heath and Wahba, 1979).
#include "models/sweep.h"
#include "primitives/vectors.h"

enum Loss { SQUARED, PINBALL, LOGISTIC };

constexpr i64 TILE = 128, PIECE = 8192, FRAME_SAMPLES = 16;
// An odd stride spreads a tile's columns over the banks of shared memory. A CPU wants whole vectors.
constexpr i64 TILE_ROOM = TILE + 4, TILE_STRIDE = ONE_LANE ? TILE_ROOM : TILE + 1;
constexpr f64 LEAST_SPREAD = 1e-300, ROUNDING = 1e-15, WIDEST_SCALE_RATIO = 1e6;
constexpr f64 LARGEST_LOGIT = 30, LEAST_LOGISTIC_WEIGHT = 1e-5;
constexpr int PENALTY_DECADES = 8, PENALTY_REFINEMENTS = 4;

// A centre and a scale for each feature and the response, from a few rows. They keep the
// cross-products from cancelling or overflowing, and turn a constant column into exact zeros.
KERNEL(frame_columns, const i64* offsets, const f64* rows, const f64* y, i64 n_features, f64* centres, f64* scales) {
  for (i64 task : team.tasks()) {
    const Span span = segment(offsets, task);
    for (i64 j : team.range(n_features + 1)) {
      const auto sample = [&](i64 i) {
        const i64 row = span.begin + i * span.size() / FRAME_SAMPLES;
        return j < n_features ? rows[row * n_features + j] : y[row];
      };
      const bool is_read = span.size() > 0 && (j < n_features || y);
      const f64 first = is_read ? sample(0) : 0;
      f64 shift = 0, spread = 0;
      for (i64 i = 1; is_read && i < FRAME_SAMPLES; ++i) {
        shift += (sample(i) - first) / FRAME_SAMPLES;
        spread = larger(spread, fabs(sample(i) - first));
      }
      if (spread == 0) spread = first == 0 ? 1 : fabs(first);
      centres[task * (n_features + 1) + j] = first + shift;
      scales[task * (n_features + 1) + j] = 1 / larger(spread, LEAST_SPREAD);
    }
  }
}

DEVICE f64 logistic(f64 logit) { return 1 / (1 + exp(-larger(smaller(logit, LARGEST_LOGIT), -LARGEST_LOGIT))); }

// One fit's rows, and what weighs them in this round.
struct Problem {
  const f64 *rows, *y, *centres, *scales;
  i64 n_features, loss;
  f64 output;               // the quantile level, or the class
  const f64* coefficients;  // the previous round's, or null in the first round
  f64 deviation, softness;  // pinball: residuals under deviation * softness count as squares

  DEVICE i64 width() const { return n_features + 2; }

  // Turns a row's response into the working response, and returns the row's weight.
  DEVICE f64 weigh(f64 fitted, f64& response) const {
    if (loss == PINBALL)
      return (response > fitted ? output : 1 - output) / larger(fabs(response - fitted) / deviation, softness);
    const f64 chance = logistic(fitted), weight = larger(chance * (1 - chance), LEAST_LOGISTIC_WEIGHT);
    response = fitted + ((response == output) - chance) / weight;
    return weight;
  }

  // Rows past `count` are zero, up to `padded`.
  OUTLINED void load(const Team& team, i64 first, i64 count, i64 padded, f64* __restrict__ tile) const {
    for (i64 j = 0; j <= n_features; ++j) {
      const f64* column = j < n_features ? rows + first * n_features + j : y + first;
      const i64 step = j < n_features ? n_features : 1;
      const f64 centre = centres[j], scale = scales[j];
      for (i64 i : team.range(count)) tile[(j + 1) * TILE_STRIDE + i] = (column[i * step] - centre) * scale;
    }
    // A lane meets only the rows that it loaded, so none of these steps needs a barrier.
    const bool is_weighted = loss == LOGISTIC || coefficients;
    for (i64 i : team.range(count)) tile[i] = !is_weighted ? 1 : coefficients ? coefficients[0] : 0;
    if (is_weighted) {
      for (i64 j = 1; coefficients && j <= n_features; ++j)
        for (i64 i : team.range(count)) tile[i] += coefficients[j] * tile[j * TILE_STRIDE + i];
      for (i64 i : team.range(count)) tile[i] = sqrt(weigh(tile[i], tile[(n_features + 1) * TILE_STRIDE + i]));
      for (i64 j = 1; j < width(); ++j)
        for (i64 i : team.range(count)) tile[j * TILE_STRIDE + i] *= tile[i];
    }
    for (i64 i : team.range(count, padded))
      for (i64 j = 0; j < width(); ++j) tile[j * TILE_STRIDE + i] = 0;
  }
};

constexpr int PARTIAL_SUMS = 8;  // independent, so that a CPU can keep its vector units busy

// Adds the products of columns a and a + 1 with b and b + 1, which together take half the loads.
// Where the matrix ends, the last column stands in for the one after it.
OUTLINED void add_products(const f64* tile, i64 n, i64 width, i64 a, i64 b, f64* products) {
  constexpr int SIZE = ONE_LANE ? PARTIAL_SUMS / 2 : 1;
  typedef Entries<f64, SIZE>::Type Part;
  const auto column = [&](i64 j) { return (const Part*)(tile + smaller(j, width - 1) * TILE_STRIDE); };
  const Part *first = column(a), *second = column(a + 1), *left = column(b), *right = column(b + 1);
  struct Sums {
    Part first_left, first_right, second_left, second_right;
  };
  const Part zero = {};
  Sums even = {zero, zero, zero, zero}, odd = even;
  const auto add = [&](Sums& sums, i64 i) {
    sums.first_left += first[i] * left[i], sums.first_right += first[i] * right[i];
    sums.second_left += second[i] * left[i], sums.second_right += second[i] * right[i];
  };
  for (i64 i = 0; i < n / SIZE; i += 2) add(even, i), add(odd, i + 1);
  const auto store = [&](i64 row, i64 other, Part sum) {
    f64 total = 0;
    for (int k = 0; k < SIZE; ++k) total += ((const f64*)&sum)[k];
    if (row < width && other <= row) products[row * width + other] += total;
  };
  store(a, b, even.first_left + odd.first_left), store(a, b + 1, even.first_right + odd.first_right);
  store(a + 1, b, even.second_left + odd.second_left), store(a + 1, b + 1, even.second_right + odd.second_right);
}

// Brings the next tile into the host's cache a little at each step of the work on this one.
struct Lookahead {
  const f64* next;
  i64 lines;
  DEVICE Lookahead(const f64* values, i64 n, i64 steps) : next(values), lines(ONE_LANE ? n / 8 / steps + 1 : 0) {}
  DEVICE void step() {
    for (i64 line = 0; line < lines; ++line, next += 8) prefetch(next);
  }
};

// The lower triangle of the weighted cross-products of some rows.
DEVICE void cross_products(const Team& team, const Problem& problem, Span span, f64* tile, f64* products) {
  const i64 width = problem.width();
  team.fill(products, width * width, 0.0);
  for (i64 first = span.begin; first < span.end; first += TILE) {
    const i64 count = smaller(TILE, span.end - first), padded = divide_up(count, PARTIAL_SUMS) * PARTIAL_SUMS;
    problem.load(team, first, count, padded, tile);
    team.sync();  // not in `load`, where __restrict__ would let a store move past it
    Lookahead rows(problem.rows + (first + count) * problem.n_features, TILE * problem.n_features, width * width / 8 + 1);
    Lookahead y(problem.y + first + count, TILE, width * width / 8 + 1);
    for (i64 a = 0, b = team.lane();; b += team.size()) {
      while (b > a) b -= ++a;
      if (2 * a >= width) break;
      rows.step(), y.step();
      add_products(tile, padded, width, 2 * a, 2 * b, products);
    }
    team.sync();
  }
}

// What a fit keeps between rounds: these, then a coefficient and a ridge penalty for each column.
struct State {
  f64 deviation, curve_penalty;
  DEVICE f64* coefficients() { return (f64*)(this + 1); }
  DEVICE f64* ridges(i64 n_features) { return coefficients() + n_features + 1; }
};
constexpr int STATE_HEADER = 2;
static_assert(sizeof(State) == 8 * STATE_HEADER);

struct Batch {
  const f64 *rows, *y, *centres, *scales, *outputs;
  f64* states;
  i64 n_features, n_outputs, loss, round;
  f64 softness;

  DEVICE State& state(i64 fit) const { return *(State*)(states + fit * (STATE_HEADER + 2 * (n_features + 1))); }
  DEVICE Problem problem(i64 fit) const {
    const i64 frame = fit / n_outputs * (n_features + 1);
    return {rows, y, centres + frame, scales + frame, n_features, loss, outputs[fit % n_outputs],
            round ? state(fit).coefficients() : nullptr, state(fit).deviation, softness};
  }
};

// Every piece of a segment but the first. They start at least PIECE rows apart, so the piece that
// starts at a row takes slot row / PIECE.
KERNEL(sum_later_pieces, const i64* offsets, i64 n_segments, const f64* rows, const f64* y, const f64* centres,
       const f64* scales, const f64* outputs, f64* states, i64 n_features, i64 n_outputs, i64 loss, i64 round,
       f64 softness, f64* pieces) {
  SCRATCH(const i64 width = n_features + 2; f64* tile = fast.take<f64>(width * TILE_ROOM));
  const Batch batch{rows, y, centres, scales, outputs, states, n_features, n_outputs, loss, round, softness};
  for (i64 task : team.tasks()) {
    const i64 slot = task / n_outputs, owner = segment_of(offsets, n_segments, slot * PIECE);
    const i64 first = slot * PIECE + offsets[owner] % PIECE, end = smaller(first + PIECE, offsets[owner + 1]);
    if (first == offsets[owner] || first >= end) continue;
    cross_products(team, batch.problem(owner * n_outputs + task % n_outputs), {first, end}, tile,
                   pieces + task * width * width);
  }
}

// The normal equations of one fit, with the intercept swept, so that the other columns are centred.
struct Equations {
  Sweeper centred, solved;
  const f64* ridges;
  i64 first_curved;

  DEVICE f64 penalty(i64 j, f64 curve_penalty, const f64* scales) const {
    if (j == 0 || j == centred.response()) return 0;
    return j < first_curved ? ridges[j] : curve_penalty * scales[j - 1] * scales[j - 1];
  }
  DEVICE f64 variance(i64 j) const { return centred(j, j) * -centred(0, 0); }

  DEVICE void solve(const Team& team, f64 curve_penalty, const f64* scales) const {
    team.sync();
    for (i64 entry : team.range(centred.width * centred.width)) solved.matrix[entry] = centred.matrix[entry];
    team.sync();
    for (i64 j : team.range(centred.width)) {
      solved(j, j) += penalty(j, curve_penalty, scales);
      solved.rates[j] = centred.is_waiting(j) ? 1 / solved(j, j) : centred.rates[j];
    }
    solved.sweep_independent(team);
  }

  DEVICE f64 degrees_of_freedom(f64 curve_penalty, const f64* scales) const {
    return squad_total(solved.width, [&](i64 j) {
      return solved.is_swept(j) ? 1 + penalty(j, curve_penalty, scales) * solved(j, j) : 0;
    });
  }

  DEVICE f64 residual_squares(f64 curve_penalty, const f64* scales) const {
    const i64 y = solved.response();
    const f64 paid = squad_total(y, [&](i64 j) {
      return solved.is_swept(j) ? penalty(j, curve_penalty, scales) * solved(j, y) * solved(j, y) : 0;
    });
    return larger(solved(y, y) - paid, COLLINEAR * centred(y, y));
  }
};

// Scans the penalties by decades from the stiffest down, then refines around the best. The score is
// unreliable near interpolation, so a fit may use at most half of the freedom that the stiffest leaves.
DEVICE f64 cross_validated_penalty(const Team& team, const Equations& equations, i64 n, const f64* scales) {
  const f64 total_weight = -1 / equations.centred(0, 0);
  f64 best = PENALTY_DECADES, best_score = infinity(), most_freedom = n, around = 0, step = 1;
  const int scanned = 2 * PENALTY_DECADES + 1;
  for (int trial = 0; trial < scanned + 2 * PENALTY_REFINEMENTS; ++trial) {
    if (trial >= scanned && (trial - scanned) % 2 == 0) around = best, step = fabs(step) / 2;
    else step = -step;
    const f64 decade = trial < scanned ? PENALTY_DECADES - trial : around + step;
    const f64 penalty = total_weight * pow(10.0, decade);
    equations.solve(team, penalty, scales);
    const f64 freedom = equations.degrees_of_freedom(penalty, scales);
    const f64 score = equations.residual_squares(penalty, scales) / ((n - freedom) * (n - freedom));
    if (trial == 0) most_freedom = (n + freedom) / 2;
    if (freedom <= most_freedom && score < best_score) best = decade, best_score = score;
  }
  return total_weight * pow(10.0, best);
}

// Sweeps the intercept, and leaves waiting the features that vary by more than rounding does.
DEVICE void centre(const Team& team, const Problem& problem, const Equations& equations) {
  const Sweeper& centred = equations.centred;
  centred.sweep(team, 0);
  for (i64 j : team.range(1, centred.width)) {
    const f64 noise = ROUNDING * problem.centres[j - 1] * problem.scales[j - 1], variance = equations.variance(j);
    const f64 mean = centred(0, j);
    const bool varies = variance > larger(noise * noise, COLLINEAR * mean * mean) && variance < infinity();
    centred.rates[j] = varies && j < centred.response();
  }
  team.sync();
}

// Ties go to the smallest coefficients in the features' own units. Far smaller features than the
// largest count as less small than they are, or rounding in the large ones would be spent on them.
DEVICE void store_solution(const Team& team, const Problem& problem, const Equations& equations, Sweeper spare,
                           f64* costs, f64* coefficients) {
  const auto deviation = [&](i64 j) { return sqrt(equations.variance(j)) / problem.scales[j - 1]; };
  const Sweeper& centred = equations.centred;
  f64 largest = 0;
  for (i64 j : Squad::range(centred.width)) largest = centred.is_waiting(j) ? larger(largest, deviation(j)) : largest;
  largest = Squad::max(largest);
  for (i64 j : team.range(centred.width)) {
    const f64 ratio = centred.is_waiting(j) ? smaller(largest / deviation(j), WIDEST_SCALE_RATIO) : 0;
    costs[j] = ratio > 0 ? equations.variance(j) * ratio * ratio : 0;
  }
  team.sync();
  least_norm_solution(team, equations.solved, spare, [&](i64 j) { return costs[j]; }, coefficients);
}

KERNEL(fit_round, const i64* offsets, const f64* rows, const f64* y, const f64* centres, const f64* scales,
       const f64* outputs, f64* states, i64 n_features, i64 n_outputs, i64 loss, i64 round, f64 softness,
       const f64* pieces, f64 alpha, i64 n_curved, i64 cross_validate) {
  SCRATCH(const i64 width = n_features + 2; f64* tile = fast.take<f64>(width * TILE_ROOM);
          const Sweeper centred(slow, width), solved(slow, width), spare(slow, width));
  const Batch batch{rows, y, centres, scales, outputs, states, n_features, n_outputs, loss, round, softness};
  for (i64 fit : team.tasks()) {
    const Span span = segment(offsets, fit / n_outputs);
    if (span.size() == 0) continue;
    const Problem problem = batch.problem(fit);
    State& state = batch.state(fit);
    f64 curve_penalty = state.curve_penalty;
    cross_products(team, problem, {span.begin, smaller(span.begin + PIECE, span.end)}, tile, centred.matrix);
    for (i64 a : team.by_squad({0, width}))
      for (i64 b : Squad::range(a + 1)) {
        f64 product = centred(a, b);
        for (i64 first = span.begin + PIECE; first < span.end; first += PIECE)
          product += pieces[((first / PIECE * n_outputs + fit % n_outputs) * width + a) * width + b];
        centred(a, b) = centred(b, a) = product;
      }

    f64* ridges = state.ridges(n_features);
    const Equations equations{centred, solved, ridges, n_features - n_curved + 1};
    centre(team, problem, equations);
    // Logistic fits always have a unit penalty on standardised features, or separable classes diverge.
    for (i64 j : team.range(1, round == 0 ? n_features + 1 : 0)) {
      const f64 scale = problem.scales[j - 1];
      ridges[j] = alpha * scale * scale + (loss == LOGISTIC ? equations.variance(j) : 0);
    }

    if (cross_validate) curve_penalty = cross_validated_penalty(team, equations, span.size(), problem.scales);
    equations.solve(team, curve_penalty, problem.scales);
    const f64 deviation = sqrt(equations.residual_squares(curve_penalty, problem.scales) / span.size());
    store_solution(team, problem, equations, spare, tile, state.coefficients());
    if (team.leader()) state.curve_penalty = curve_penalty;
    if (team.leader() && round == 0) state.deviation = deviation > 0 ? deviation : 1;
  }
}

// Each fit's intercept and slopes in the units of the data.
KERNEL(restore_units, const f64* states, i64 n_fits, i64 n_outputs, i64 n_features, const f64* centres,
       const f64* scales, f64* coefficients) {
  const i64 width = n_features + 1;
  for (i64 task : team.tasks())
    for (i64 item : team.range(team.share(task, n_fits * width))) {
      const i64 fit = item / width, j = item % width, first = fit / n_outputs * width, response = first + n_features;
      const f64 value = states[fit * (STATE_HEADER + 2 * width) + STATE_HEADER + j] / scales[response];
      coefficients[item] = j ? value * scales[first + j - 1] : value + centres[response];
    }
}

DEVICE void to_probabilities(f64* logits, i64 n) {
  f64 total = 0;
  for (i64 k = 0; k < n; ++k) total += logits[k] = logistic(logits[k]);
  for (i64 k = 0; k < n; ++k) logits[k] /= total;
}

// One lane takes a few rows at a time, which share the loads of a coefficient and its centre.
OUTLINED void predict_rows(const f64* rows, Span span, i64 n_features, const f64* centre, const f64* fit, f64* out,
                           i64 stride) {
  constexpr int TOGETHER = ONE_LANE ? 4 : 1, AHEAD = 512;
  for (i64 group : Team::range(divide_up(span.size(), TOGETHER))) {
    const auto row = [&](int k) { return smaller(span.begin + group * TOGETHER + k, span.end - 1); };
    f64 values[TOGETHER] = {};
    for (int k = 0; k < TOGETHER; ++k) prefetch(rows + row(k) * n_features + AHEAD);
    for (i64 j = 0; j < n_features; ++j)
      for (int k = 0; k < TOGETHER; ++k) values[k] += fit[j + 1] * (rows[row(k) * n_features + j] - centre[j]);
    for (int k = 0; k < TOGETHER; ++k) out[row(k) * stride] = fit[0] + values[k];
  }
}

// `coefficients` has an intercept and then slopes, for each segment and output, about the centres.
// Logistic outputs become probabilities that sum to 1.
KERNEL(predict, const i64* offsets, i64 n_segments, const f64* rows, i64 n_features, const f64* centres,
       const f64* coefficients, i64 n_outputs, i64 loss, f64* predictions) {
  for (i64 task : team.tasks()) {
    const Span share = team.share(task, offsets[n_segments]);
    for (i64 owner = segment_of(offsets, n_segments, share.begin); offsets[owner] < share.end; ++owner) {
      const Span own{larger(offsets[owner], share.begin), smaller(offsets[owner + 1], share.end)};
      const f64* centre = centres + owner * (n_features + 1);
      for (i64 output = 0; output < n_outputs; ++output) {
        const f64* fit = coefficients + (owner * n_outputs + output) * (n_features + 1);
        predict_rows(rows, own, n_features, centre, fit, predictions + output, n_outputs);
      }
      if (loss == LOGISTIC)
        for (i64 row : team.range(own)) to_probabilities(predictions + row * n_outputs, n_outputs);
    }
  }
}

// Scores of class labels.
#include "primitives/team.h"

// Adaptive prediction sets (Romano, Sesia and Candès, 2020): a class scores the probability of the
// likelier classes plus a random part of its own. Regularised (Angelopoulos et al., 2021), it also
// pays `penalty` for each place by which it ranks below the first `unpenalised`.
KERNEL(adaptive_scores, const f64* probabilities, const f64* uniforms, i64 n_rows, i64 n_classes, f64 penalty,
       i64 unpenalised, f64* scores) {
  for (i64 task : team.tasks())
    for (i64 item : team.range(team.share(task, n_rows * n_classes))) {
      const i64 row = item / n_classes;
      const f64 own = probabilities[item];
      f64 score = uniforms[row] * own;
      i64 rank = 1;
      for (i64 other = row * n_classes; other < (row + 1) * n_classes; ++other) {
        score += probabilities[other] > own ? probabilities[other] : 0;
        rank += probabilities[other] > own;
      }
      scores[item] = score + penalty * larger<i64>(rank - unpenalised, 0);
    }
}

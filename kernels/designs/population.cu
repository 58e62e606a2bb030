// From a sample to its population: chances of inclusion, and the bootstrap of a weighted mean.
#include "primitives/random.h"

// Successive sampling (Gile, 2011): the t at which the sum of 1 / (1 - exp(-t * degree)) is the population's size.
// That sum is convex and falls, and is too large at the first guess, so Newton's steps rise to the root.
KERNEL(sampling_rates, const i64* offsets, const f64* degrees, f64 population_size, f64* rates) {
  constexpr int MOST_STEPS = 60;
  for (i64 replicate : team.tasks()) {
    const Span span = segment(offsets, replicate);
    f64 inverses = 0;
    for (i64 i : team.range(span)) inverses += 1 / degrees[i];
    f64 rate = team.sum(inverses) / population_size;
    for (int step = 0; step < MOST_STEPS; ++step) {
      f64 sum = 0, slope = 0;
      for (i64 i : team.range(span)) {
        const f64 odds = 1 / expm1(rate * degrees[i]);
        sum += odds;
        slope += degrees[i] * odds * (1 + odds);
      }
      const f64 excess = team.sum(sum) + span.size() - population_size, fall = team.sum(slope);
      if (!span.size() || excess <= 1e-9 * population_size) break;
      rate += excess / fall;
    }
    if (team.leader()) rates[replicate] = rate;
  }
}

// The resamples of one task.
constexpr int GROUP = 32;

// The tree bootstrap (Baraff, McCormick and Raftery, 2016): draw as many roots as there are, with replacement, and
// for each copy of a unit as many of its children. Without `parents` every unit is a root, as blocks are.
//
// A parent is a place in the replicate, or -1. Parents come before their children, and siblings are adjacent.
// `sums` has for each unit its weight and then `width` weighted values. `means` has the shape
// (replicates, width, n_groups * GROUP). A lane keeps to its own resamples, so nothing is shared.
KERNEL(resample, const i64* offsets, const i32* parents, const f64* sums, i64 width, i64 longest, i64 n_groups,
       u64 seed, i64 first_replicate, f64* means) {
  SCRATCH(u32* copies = slow.take<u32>(longest * GROUP); f64* totals = fast.take<f64>((width + 1) * GROUP));
  for (i64 task : team.tasks()) {
    const i64 replicate = task / n_groups, group = task % n_groups;
    const i64 first = offsets[replicate], n = offsets[replicate + 1] - first;
    const Stream stream(seed, first_replicate + replicate);
    team.fill(copies, n * GROUP, 0u);
    team.fill(totals, (width + 1) * GROUP, 0.0);
    for (i64 begin = 0, end = 0; begin < n; begin = end) {
      const i64 parent = parents ? parents[first + begin] : -1;
      while (end < n && (!parents || parents[first + end] == parent)) ++end;
      const Stream family = stream.part(begin);
      for (i64 r : team.range(GROUP)) {
        const u64 draws = (parent < 0 ? 1 : copies[parent * GROUP + r]) * u64(end - begin);
        for (u64 draw = 0; draw < draws; ++draw)
          ++copies[(begin + family.below(u64(group * GROUP + r) << 40 | draw, end - begin)) * GROUP + r];
      }
    }
    for (i64 unit = 0; unit < n; ++unit)
      for (i64 column = 0; column <= width; ++column)
        if (const f64 sum = sums[(first + unit) * (width + 1) + column])
          for (i64 r : team.range(GROUP)) totals[column * GROUP + r] += i32(copies[unit * GROUP + r]) * sum;
    for (i64 column = 0; column < width; ++column)
      for (i64 r : team.range(GROUP))
        means[((replicate * width + column) * n_groups + group) * GROUP + r] = totals[(column + 1) * GROUP + r] / totals[r];
  }
}

constexpr int DISTANCES = 4;

// For each column, the sum of values[a] * values[b] over the pairs that are 1 to DISTANCES steps apart in the forest
// of `parents`. Children join their parent from the last to the first, and `below` has each unit's sums over its
// descendants so far, by generation. `products` has the shape (replicates, width, DISTANCES). A lane takes a column.
KERNEL(pair_products, const i64* offsets, const i32* parents, const f64* values, i64 width, f64* below,
       i64 n_replicates, f64* products) {
  for (i64 task : team.tasks())
    for (i64 cell : team.range(team.share(task, n_replicates * width))) {
      const Span span = segment(offsets, cell / width);
      const auto sums_of = [&](i64 unit) { return below + (unit * width + cell % width) * DISTANCES; };
      for (i64 unit = span.begin; unit < span.end; ++unit)
        for (int down = 0; down < DISTANCES; ++down) sums_of(unit)[down] = down ? 0 : values[unit * width + cell % width];
      f64 totals[DISTANCES] = {};
      for (i64 unit = span.end - 1; unit >= span.begin && parents[unit] >= 0; --unit) {
        f64 *child = sums_of(unit), *parent = sums_of(span.begin + parents[unit]);
        for (int down = 0; down < DISTANCES; ++down)
          for (int other = 0; down + other < DISTANCES; ++other) totals[down + other] += child[down] * parent[other];
        for (int down = 1; down < DISTANCES; ++down) parent[down] += child[down - 1];
      }
      for (int distance = 0; distance < DISTANCES; ++distance) products[cell * DISTANCES + distance] = totals[distance];
    }
}

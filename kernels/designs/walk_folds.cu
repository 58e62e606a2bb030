// Folds and mixing statistics of random walks.
//
// `visits` holds every chain of every replicate, cut by `chain_offsets`; a replicate is `chains`
// consecutive chains. Chain c trains on the visits before `cuts[c]` and calibrates on the rest.
#include "primitives/bitmap.h"
#include "designs/folds.h"
#include "primitives/random.h"

DEVICE Span chains_of(i64 replicate, i64 chains) { return {replicate * chains, (replicate + 1) * chains}; }

// The distinct labelled nodes of the first parts, and those of the second parts that are not among
// them: rising, in rows of `width`.
KERNEL(distinct_folds, const i32* visits, const i64* chain_offsets, const i64* cuts, i64 chains, const u8* status,
       i64 n_nodes, i64 width, i32* train, i64* n_train, i32* calibration, i64* n_calibration) {
  SCRATCH(const Bitmap early(fast, n_nodes), late(fast, n_nodes));
  for (i64 replicate : team.tasks()) {
    early.clear();
    late.clear();
    const Span own = chains_of(replicate, chains);
    for (i64 chain : team.by_squad(own))
      for (i64 i : Squad::range(segment(chain_offsets, chain)))
        if (status[visits[i]] == LABELLED) (i < cuts[chain] ? early : late).insert(visits[i]);
    team.sync();
    const i64 trained = list_bits(
        early.n_words, [&](i64 word) { return early.words[word]; },
        [&](i32 node, i64 position) { train[replicate * width + position] = node; });
    const i64 calibrated = list_bits(
        late.n_words, [&](i64 word) { return late.words[word] & ~early.words[word]; },
        [&](i32 node, i64 position) { calibration[replicate * width + position] = node; });
    if (team.leader()) {
      n_train[replicate] = trained;
      n_calibration[replicate] = calibrated;
    }
  }
}

// Independent uniform draws from the labelled nodes that the replicate's chains can reach, without
// the visited ones if asked. A draw that finds none in ATTEMPTS tries is -1.
KERNEL(draw_tests, const i32* visits, const i64* chain_offsets, i64 chains, const i32* labelled, i64 n_labelled,
       const i32* components, i64 n_nodes, i64 skip_visited, i64 n_tests, u64 seed, i64 first_replicate, i32* tests) {
  SCRATCH(const Bitmap visited(fast, n_nodes), reached(fast, n_nodes));
  constexpr int ATTEMPTS = 256;
  for (i64 replicate : team.tasks()) {
    const Stream stream(seed, first_replicate + replicate);
    const Span own = chains_of(replicate, chains);
    visited.clear();
    reached.clear();
    for (i64 chain : team.range(own)) reached.insert(components[visits[chain_offsets[chain]]]);
    if (skip_visited)
      for (i64 i : team.range(chain_offsets[own.begin], chain_offsets[own.end])) visited.insert(visits[i]);
    team.sync();
    for (i64 test : team.range(n_tests)) {
      i32 found = -1;
      for (int attempt = 0; attempt < ATTEMPTS && found < 0 && n_labelled; ++attempt) {
        const i32 node = labelled[stream.below(test * ATTEMPTS + attempt, n_labelled)];
        if (!visited.has(node) && reached.has(components[node])) found = node;
      }
      tests[replicate * n_tests + test] = found;
    }
  }
}

// The count, sum and sum of squares of a node statistic in each of a chain's blocks, skipping NaN.
KERNEL(block_moments, const i32* visits, const i64* chain_offsets, const f64* statistic, i64 n_blocks, f64* moments) {
  for (i64 chain : team.tasks()) {
    const Span span = segment(chain_offsets, chain);
    for (i64 block : team.range(n_blocks)) {
      f64 count = 0, sum = 0, squares = 0;
      for (i64 i = span.size() * block / n_blocks; i < span.size() * (block + 1) / n_blocks; ++i) {
        prefetch(statistic + visits[smaller(span.begin + i + 32, span.end - 1)]);
        const f64 value = statistic[visits[span.begin + i]];
        if (value != value) continue;
        count += 1;
        sum += value;
        squares += value * value;
      }
      f64* out = moments + 3 * (chain * n_blocks + block);
      out[0] = count;
      out[1] = sum;
      out[2] = squares;
    }
  }
}

// A fixed number of labels: where a sample has got them, and the nodes that are left to judge it on.
#include "designs/folds.h"
#include "primitives/bitmap.h"
#include "primitives/random.h"

// How many entries of each chain it takes to meet `labels` distinct labelled nodes, the replicate's chains taking
// turns. `found` is fewer if the chains end first.
KERNEL(spend, const i64* chain_offsets, const i32* nodes, i64 chains, const u8* status, i64 n_nodes, i64 labels,
       i64* lengths, i64* found) {
  SCRATCH(const Bitmap met(fast, n_nodes));
  for (i64 replicate : team.tasks()) {
    const Span own = {replicate * chains, (replicate + 1) * chains};
    met.clear();
    team.fill(lengths + own.begin, chains, i64(0));
    if (!team.leader()) continue;
    i64 count = 0;
    for (bool moved = true; moved;) {
      moved = false;
      for (i64 chain = own.begin; chain < own.end && count < labels; ++chain) {
        if (lengths[chain] == segment(chain_offsets, chain).size()) continue;
        const i32 node = nodes[chain_offsets[chain] + lengths[chain]++];
        count += status[node] == LABELLED && met.insert(node);
        moved = true;
      }
    }
    found[replicate] = count;
  }
}

// Independent uniform draws from the labelled nodes outside each sample. One that finds none in ATTEMPTS tries is -1.
KERNEL(draw_left, const i64* offsets, const i32* nodes, const i32* labelled, i64 n_labelled, i64 n_nodes, i64 n_tests,
       u64 seed, i64 first_replicate, i32* tests) {
  SCRATCH(const Bitmap sampled(fast, n_nodes));
  constexpr int ATTEMPTS = 256;
  for (i64 replicate : team.tasks()) {
    const Stream stream(seed, first_replicate + replicate);
    sampled.clear();
    for (i64 i : team.range(segment(offsets, replicate))) sampled.insert(nodes[i]);
    team.sync();
    for (i64 test : team.range(n_tests)) {
      i32 found = -1;
      for (int attempt = 0; attempt < ATTEMPTS && found < 0 && n_labelled; ++attempt)
        if (const i32 node = labelled[stream.below(test * ATTEMPTS + attempt, n_labelled)]; !sampled.has(node)) found = node;
      tests[replicate * n_tests + test] = found;
    }
  }
}

// Folds and mixing statistics of random walks.
//
// `visits` holds every chain of every replicate, cut by `chain_offsets`; a replicate is `chains`
// consecutive chains. Chain c trains on the visits before `cuts[c]` and calibrates on the rest.
#include "primitives/bitmap.h"
#include "primitives/random.h"

DEVICE Span chains_of(i64 replicate, i64 chains) { return {replicate * chains, (replicate + 1) * chains}; }

// Writes the set bits of word(0), word(1), ..., rising, and returns their number. It may write SPARE entries more.
// A lone lane writes that many from each word without asking, since it could not predict how many there are.
constexpr int SPARE = 4;
template <class Word> DEVICE i64 write_bits(i64 n_words, Word word, i32* nodes) {
  if (!ONE_LANE) return list_bits(n_words, word, [&](i32 node, i64 position) { nodes[position] = node; });
  i64 listed = 0;
  for (i64 index = 0; index < n_words; ++index) {
    u64 left = word(index);
    i32* own = nodes + listed;
    listed += popcount(left);
    do {
      for (int i = 0; i < SPARE; ++i, left &= left - 1) own[i] = index * 64 + lowest_bit(left | 1ULL << 63);
      own += SPARE;
    } while (left);
  }
  return listed;
}

// The distinct nodes of the first parts, and those of the second parts that are not among them: rising, in rows of
// `width`, which leaves room for SPARE more.
//
// The tests are independent uniform draws from the labelled nodes that the replicate's chains can reach, without
// the visited ones if asked. A draw that finds none in ATTEMPTS tries is -1.
KERNEL(distinct_folds, const i32* visits, const i64* chain_offsets, const i64* cuts, i64 chains, i64 n_nodes, i64 width,
       i32* train, i64* n_train, i32* calibration, i64* n_calibration, const i32* labelled, i64 n_labelled,
       const i32* components, i64 skip_visited, i64 n_tests, u64 seed, i64 first_replicate, i32* tests) {
  SCRATCH(const Bitmap early(fast, n_nodes), late(fast, n_nodes));
  constexpr int ATTEMPTS = 256;
  for (i64 replicate : team.tasks()) {
    early.clear();
    late.clear();
    const Span own = chains_of(replicate, chains);
    for (i64 chain : team.by_squad(own)) {
      for (i64 i : Squad::range(chain_offsets[chain], cuts[chain])) early.insert(visits[i]);
      for (i64 i : Squad::range(cuts[chain], chain_offsets[chain + 1])) late.insert(visits[i]);
    }
    team.sync();
    const i64 trained = write_bits(
        early.n_words, [&](i64 word) { return early.words[word]; }, train + replicate * width);
    const i64 calibrated = write_bits(
        late.n_words, [&](i64 word) { return late.words[word] & ~early.words[word]; }, calibration + replicate * width);
    if (team.leader()) {
      n_train[replicate] = trained;
      n_calibration[replicate] = calibrated;
    }
    if (!n_tests) continue;

    const Bitmap &skipped = early, &reached = late;
    for (i64 word : team.range(early.n_words))
      skipped.words[word] = skip_visited ? early.words[word] | late.words[word] : 0;
    team.sync();
    reached.clear();
    for (i64 chain : team.range(own)) reached.insert(components[visits[chain_offsets[chain]]]);
    team.sync();
    const Stream stream(seed, first_replicate + replicate);
    for (i64 test : team.range(n_tests)) {
      i32 found = -1;
      for (int attempt = 0; attempt < ATTEMPTS && found < 0 && n_labelled; ++attempt) {
        const i64 place = stream.below(test * ATTEMPTS + attempt, n_labelled);
        const i32 node = n_labelled == n_nodes ? place : labelled[place];
        if (!skipped.has(node) && reached.has(components[node])) found = node;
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

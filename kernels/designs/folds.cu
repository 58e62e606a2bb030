// Random subsets: uniform samples of nodes, and the folds of a sample's members.
#include "primitives/bitmap.h"
#include "designs/folds.h"
#include "primitives/random.h"
#include "primitives/select.h"

// `size` distinct numbers below `population` for each replicate, rising: the first distinct values of
// a keyed sequence. A sample of more than half is drawn as its complement, to keep repeats rare.
KERNEL(draw_distinct, i64 population, i64 size, u64 seed, i64 first_replicate, i32* drawn) {
  SCRATCH(const Bitmap seen(fast, population));
  const bool complement = 2 * size > population;
  for (i64 replicate : team.tasks()) {
    const Stream stream(seed, first_replicate + replicate);
    seen.clear();
    for (i64 missing = complement ? population - size : size, used = 0; missing > 0;) {
      i64 fresh = 0;
      for (i64 draw : team.range(used, used + missing)) fresh += seen.insert(stream.below(draw, population));
      used += missing;
      missing -= team.sum(fresh);
    }
    list_bits(
        seen.n_words, [&](i64 word) { return complement ? ~seen.words[word] : seen.words[word]; },
        [&](i32 value, i64 position) {
          if (position < size) drawn[replicate * size + position] = value;
        });
  }
}

// As `Thrift` in gpucp/designs/folds.py explains it.
DEVICE f64 enough_to_calibrate(i64 n, f64 factor, f64 least, f64 miss) {
  const f64 misses = ceil(larger(factor * sqrt(f64(n)), least) * miss - 1e-6);
  return ceil(misses / miss - 1e-6) - 1;
}

// Labelled members are ranked by a random key: the lowest are held out for testing, the next train,
// and the rest calibrate. Unlabelled members get the role `unlabelled_role`.
KERNEL(assign_roles, const i64* offsets, const i32* members, const u8* status, f64 test_share, i64 most_tests,
       f64 train_share, f64 factor, f64 least, f64 miss, i64 outside, i64 unlabelled_role, u64 seed,
       i64 first_replicate, u64* keys, u8* roles) {
  SCRATCH(u32* bins = fast.take<u32>(SELECT_BINS));
  for (i64 replicate : team.tasks()) {
    const Stream stream(seed, first_replicate + replicate);
    const Span span = segment(offsets, replicate);
    i64 labelled = 0;
    for (i64 i : team.range(span)) {
      const bool usable = status[members[i]] == LABELLED;
      keys[i] = usable ? stream.bits(members[i]) : ~0ULL;
      labelled += usable;
    }
    labelled = team.sum(labelled);
    const i64 n_test = smaller(most_tests, labelled - whole_part(labelled, 1 - test_share));
    const i64 n_known = labelled - n_test;
    const f64 needed = miss > 0 ? enough_to_calibrate(n_known, factor, least, miss) : infinity();
    const i64 n_train = larger(f64(larger(whole_part(n_known + outside, train_share) - outside, 0LL)), n_known - needed);
    const auto key_at = [&](i64 rank) {
      if (rank >= labelled) return ~0ULL;
      return select_key(team, span.size(), rank, [&](i64 i) { return keys[span.begin + i]; }, bins);
    };
    const u64 first_train = n_test ? key_at(n_test) : 0;
    const u64 first_calibration = key_at(n_test + n_train);
    for (i64 i : team.range(span)) {
      const u8 known = status[members[i]];
      const u8 drawn_role = TEST + (keys[i] >= first_train) + (keys[i] >= first_calibration);
      roles[i] = known == LABELLED ? drawn_role : known == UNLABELLED ? u8(unlabelled_role) : u8(UNUSED);
    }
  }
}

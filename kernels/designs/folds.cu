// Random subsets: uniform samples of nodes, and the folds of a sample's members.
#include "primitives/bitmap.h"
#include "designs/folds.h"
#include "primitives/radix.h"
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
// and the rest calibrate. Unlabelled members get the role `unlabelled_role`. `counts` has a row for each role.
KERNEL(assign_roles, const i64* offsets, const i32* members, const u8* status, f64 test_share, i64 most_tests,
       f64 train_share, f64 factor, f64 least, f64 miss, i64 outside, i64 unlabelled_role, u64 seed,
       i64 first_replicate, u64* keys, u8* roles, i64* counts) {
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
    i64 own[N_ROLES] = {};
    for (i64 i : team.range(span)) {
      const u8 known = status[members[i]];
      const u8 drawn_role = TEST + (keys[i] >= first_train) + (keys[i] >= first_calibration);
      const u8 role = known == LABELLED ? drawn_role : known == UNLABELLED ? u8(unlabelled_role) : u8(UNUSED);
      roles[i] = role;
      for (int each = 0; each < N_ROLES; ++each) own[each] += role == each;
    }
    for (int role = 0; role < N_ROLES; ++role) {
      const i64 count = team.sum(own[role]);
      if (team.leader()) counts[role * team.launch.n_tasks + replicate] = count;
    }
  }
}

// Each member's position, node and wave, in order of role, replicate and position.
// `starts` has a row for each role and a column for each replicate, and then the total.
KERNEL(list_folds, const i64* offsets, const i32* members, const i32* member_waves, const u8* roles,
       const i64* starts, i64* positions, i32* nodes, i32* waves) {
  SCRATCH(i64 *bins = fast.take_per_squad<i64>(N_ROLES, 0), *shifts = fast.take<i64>(N_ROLES));
  for (i64 replicate : team.tasks()) {
    const Span span = segment(offsets, replicate);
    for (i64 role = 0, before = 0; role < N_ROLES && team.leader(); ++role) {
      const Span listed = segment(starts, role * team.launch.n_tasks + replicate);
      shifts[role] = listed.begin - before;
      before += listed.size();
    }
    const auto role_of = [&](i64 i) { return roles[span.begin + i]; };
    const auto list = [&](i64 i, i64 rank) {
      const i64 place = rank + shifts[role_of(i)], position = span.begin + i;
      positions[place] = position, nodes[place] = members[position], waves[place] = member_waves[position];
    };
    radix_pass(span.size(), role_of, list, bins, N_ROLES);
  }
}

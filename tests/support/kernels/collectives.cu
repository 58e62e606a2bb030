// For tests/backend/test_team.py: each operation of the team header on segments of numbers.
// Not installed with the package.
#include "primitives/team.h"

constexpr int SUMMARIES = 7;

struct Best {  // wider than one shuffle
  i64 value, at;
};

// Every lane adds its copy of each result, so a lane that disagrees shows in the totals.
template <class Lanes>
DEVICE void summarise(const i64* values, i64 n, i64* summary, i64* before, i64* odd_positions) {
  constexpr i64 FAR = 1LL << 40;
  i64 sum = 0, least = FAR, most = -FAR;
  bool negative = false;
  Best best = {-FAR, -1};
  for (i64 i : Lanes::range(n)) {
    sum += values[i];
    least = smaller(least, values[i]);
    most = larger(most, values[i]);
    negative |= values[i] < 0;
    if (values[i] > best.value) best = {values[i], i};
  }
  const auto better = [](Best a, Best b) { return a.value > b.value || (a.value == b.value && a.at < b.at) ? a : b; };
  const i64 results[SUMMARIES] = {
      i64(Lanes::sum(f64(sum))),
      Lanes::min(least),
      Lanes::max(most),
      Lanes::any(negative),
      Lanes::reduce(best, better).at,
      Lanes::template prefix_sums<i64>(
          n, [&](i64 i) { return values[i]; }, [&](i64 i, i64 total) { before[i] = total; }),
      Lanes::compact(
          n, [&](i64 i) { return values[i] % 2 != 0; }, [&](i64 i, i64 place) { odd_positions[place] = i; }),
  };
  Lanes::fill(summary, SUMMARIES, 0LL);
  for (int k = 0; k < SUMMARIES; ++k) Lanes::add(&summary[k], results[k]);
  Lanes::sync();
  for (i64 k : Lanes::range(SUMMARIES)) summary[k] /= Lanes::size();
}

KERNEL(by_team, const i64* offsets, i64 n_segments, const i64* values, i64* summaries, i64* before, i64* odd_positions) {
  for (i64 task : team.tasks()) {
    const Span own = segment(offsets, task);
    summarise<Team>(values + own.begin, own.size(), summaries + task * SUMMARIES, before + own.begin,
                    odd_positions + own.begin);
  }
}

KERNEL(by_squad, const i64* offsets, i64 n_segments, const i64* values, i64* summaries, i64* before, i64* odd_positions) {
  for (i64 task : team.tasks())
    for (i64 row : team.by_squad(team.share(task, n_segments))) {
      const Span own = segment(offsets, row);
      summarise<Squad>(values + own.begin, own.size(), summaries + row * SUMMARIES, before + own.begin,
                       odd_positions + own.begin);
    }
}

// Each item is read by one lane and broadcast; the last lane writes it.
KERNEL(broadcast_items, const f64* values, i64 n, f64* by_team, f64* by_squad) {
  for (i64 task : team.tasks()) {
    const Span items = team.share(task, n);
    for (i64 item = items.begin; item < items.end; ++item) {
      const int source = item % team.size();
      const f64 value = team.broadcast(team.lane() == source ? values[item] : -1.0, source);
      if (team.lane() == team.size() - 1) by_team[item] = value;
    }
    for (i64 item : team.by_squad(items)) {
      const int source = item % Squad::size();
      const f64 value = Squad::broadcast(Squad::lane() == source ? values[item] : -1.0, source);
      if (Squad::lane() == Squad::size() - 1) by_squad[item] = value;
    }
  }
}

// Reverses each row through both kinds of scratch.
KERNEL(reverse_rows, const i32* rows, i64 width, i32* reversed) {
  SCRATCH(i32 *first = fast.take<i32>(width), *second = fast.take<i32>(width), *third = slow.take<i32>(width));
  for (i64 row : team.tasks()) {
    for (i64 i : team.range(width)) first[i] = second[i] = third[i] = rows[row * width + i];
    team.sync();
    for (i64 i : team.range(width)) {
      const i64 mirror = width - 1 - i;
      reversed[row * width + i] = first[mirror] + second[mirror] - third[mirror];
    }
  }
}

// totals: sum, minimum, maximum, union of bits, and how many lanes won the swap of totals[5] from 0 to 1.
KERNEL(apply_atomics, const i64* values, i64 n, i64* totals) {
  for (i64 task : team.tasks())
    for (i64 item : team.range(team.share(task, n))) {
      atomic_add(&totals[0], values[item]);
      atomic_min(&totals[1], values[item]);
      atomic_max(&totals[2], values[item]);
      atomic_or(&totals[3], values[item]);
      if (atomic_cas(&totals[5], 0LL, 1LL) == 0) atomic_add(&totals[4], 1LL);
    }
}

KERNEL(count_bits, const u64* words, i64 n, u64 factor, u64* results) {
  for (i64 task : team.tasks())
    for (i64 item : team.range(team.share(task, n))) {
      u64* own = results + 4 * item;
      own[0] = popcount(words[item]);
      own[1] = bit_width(words[item]);
      own[2] = words[item] ? lowest_bit(words[item]) : 64;
      own[3] = multiply_high(words[item], factor);
    }
}

// Returns its scalars, and whether the optional array was given.
KERNEL(echo, i64 whole, u64 word, f64 real, const u8* optional, u64* words) {
  for (i64 task : team.tasks())
    if (task == 0 && team.leader()) {
      words[0] = whole;
      words[1] = word;
      words[2] = bit_cast<u64>(real);
      words[3] = optional != nullptr;
    }
}

// Busy work that reports each task as it ends.
KERNEL(spin, i64 rounds, u64* finished) {
  for (i64 task : team.tasks()) {
    u64 state = task + 1;
    for (i64 round = 0; round < rounds; ++round) state = state * 6364136223846793005ULL + (state >> 33);
    if (team.leader()) finished[task] = state | 1;
  }
}

// One pass of a stable radix sort, by one team.
//
// Each squad owns a contiguous slice of the items and a row of bins. Scanning the bins digit by
// digit, and squad by squad within a digit, tells each squad where its items of each digit go.
// After Satish, Harris and Garland, "Designing efficient sorting algorithms for manycore GPUs" (2009).
#pragma once
#include "primitives/team.h"

constexpr int RADIX_BITS = 9, RADIX_BINS = 1 << RADIX_BITS;

// For a count below 2^32. A GPU's shared memory adds 64-bit words by a loop, which equal digits retry.
DEVICE void count_one(i64* count) {
  if (ONE_LANE) ++*count;
  else atomic_add((u32*)count, 1u);
}

// Gives each active lane of a squad the next place in its digit's bin, in lane order.
DEVICE i64 claim_in_order(i64* bins, u32 digit, bool active, int site = HERE) {
  if (ONE_LANE) return bins[digit]++;
  u32 peers = target::ballot(active, site);
  for (int bit = 0; bit < RADIX_BITS; ++bit) {
    const u32 ones = target::ballot(digit >> bit & 1, site);
    peers &= digit >> bit & 1 ? ones : ~ones;
  }
  const int before = popcount(peers & ((1u << Squad::lane()) - 1));
  const i64 place = bins[digit] + before;
  Squad::sync(site);
  if (active && before == 0) bins[digit] += popcount(peers);
  Squad::sync(site);
  return place;
}

constexpr int STEP = 4;

// On the host, calls visit(first item, digits) for whole steps of the items. Returns the first that is left.
// A processor may hold a load back until it knows the address of each earlier store, so a step's loads go first.
template <class Digit, class Visit> DEVICE i64 in_steps(Span items, Digit digit, Visit visit) {
  i64 first = items.begin;
  for (; ONE_LANE && first + STEP <= items.end; first += STEP) {
    u32 digits[STEP];
    for (int k = 0; k < STEP; ++k) digits[k] = digit(first + k);
    visit(first, digits);
  }
  return first;
}

DEVICE i64* take_radix_bins(Arena& arena) { return arena.take_per_squad<i64>(RADIX_BINS, 0); }

// Calls move(i, place) for each i < n, with places in order of digit(i) and then of i.
// `bins` has `n_bins` for each squad, at most RADIX_BINS.
template <class Digit, class Move>
DEVICE void radix_pass(i64 n, Digit digit, Move move, i64* bins, int n_bins = RADIX_BINS) {
  const int squads = Team::n_squads();
  const i64 each = divide_up(n, squads);
  const Span slice = {smaller(Team::squad_index() * each, n), smaller((Team::squad_index() + 1) * each, n)};
  i64* own = bins + Team::squad_index() * n_bins;

  Squad::fill(own, n_bins, 0LL);
  const i64 first_single = in_steps(slice, digit, [&](i64, const u32* digits) {
    for (int k = 0; k < STEP; ++k) ++own[digits[k]];
  });
  for (i64 i : Squad::range(first_single, slice.end)) count_one(&own[digit(i)]);
  Team::sync();
  auto bin = [&](i64 index) -> i64& { return bins[index % squads * n_bins + index / squads]; };
  Team::prefix_sums<i64>(squads * n_bins, bin, [&](i64 index, i64 before) { bin(index) = before; });

  in_steps(slice, digit, [&](i64 first, const u32* digits) {
    i64 places[STEP];
    for (int k = 0; k < STEP; ++k) places[k] = own[digits[k]]++;
    for (int k = 0; k < STEP; ++k) move(first + k, places[k]);
  });
  for (i64 base = first_single; base < slice.end; base += Squad::size()) {
    const i64 i = base + Squad::lane();
    const bool active = i < slice.end;
    const i64 place = claim_in_order(own, active ? digit(i) : 0, active);
    if (active) move(i, place);
  }
  Team::sync();
}

// How one lane sorts fewer than 2^32 keys of PASSES * WIDE_BITS bits at most: by wider digits, all counted in one reading.
// Returns whichever of the two spare buffers holds the result.
constexpr int WIDE_BITS = 12;
template <int PASSES> OUTLINED u32* sort_by_wide_digits(const u32* keys, i64 n, int key_bits, u32* to, u32* other) {
  constexpr int LOADED = 8;
  const int bits = divide_up(key_bits, PASSES);
  const u32 mask = (1u << bits) - 1;
  u32 bins[PASSES][(1 << WIDE_BITS) + 16];
  const auto in_steps = [&](auto visit) {
    i64 first = 0;
    for (; first + LOADED <= n; first += LOADED) visit(first, LOADED);
    for (; first < n; ++first) visit(first, 1);
  };
  for (auto& own : bins) memset(own, 0, sizeof(u32) << bits);
  in_steps([&](i64 first, int count) {
    u32 loaded[LOADED];
    for (int k = 0; k < count; ++k) loaded[k] = keys[first + k];
    for (int pass = 0; pass < PASSES; ++pass)
      for (int k = 0; k < count; ++k) ++bins[pass][loaded[k] >> pass * bits & mask];
  });
  u32 before[PASSES] = {};
  for (u32 digit = 0; digit <= mask; ++digit)
    for (int pass = 0; pass < PASSES; ++pass) {
      const u32 count = bins[pass][digit];
      bins[pass][digit] = before[pass], before[pass] += count;
    }
  for (int pass = 0; pass < PASSES; ++pass) {
    in_steps([&](i64 first, int count) {
      u32 digits[LOADED], places[LOADED];
      for (int k = 0; k < count; ++k) digits[k] = keys[first + k] >> pass * bits & mask;
      for (int k = 0; k < count; ++k) places[k] = bins[pass][digits[k]]++;
      for (int k = 0; k < count; ++k) to[places[k]] = keys[first + k];
    });
    u32* sorted = to;
    keys = sorted, to = other, other = sorted;
  }
  return other;
}

// The integer histogram of one feature over one node's rows.
#pragma once
#include "models/forest.h"
#include "primitives/vectors.h"

// A row of a tree's bag. `amount` is its weighted target in fixed point, or its class.
struct alignas(16) Item {
  i64 amount;
  u32 weight;
  u32 row;

  DEVICE u64 tally() const { return 1ULL << 32 | weight; }
};

struct alignas(16) Totals {
  i64 amount;
  u64 tally;  // distinct rows << 32 | weight

  DEVICE u32 rows() const { return tally >> 32; }
  DEVICE u32 weight() const { return tally; }
};

// Empty between uses: whoever reads a bin takes its contents.
struct Histogram {
  Totals* bins;
  u8* marks;     // 1 for a bin that has rows
  u8* occupied;  // those bins, in rising order

  // The squad's own.
  DEVICE explicit Histogram(Arena& fast)
      : bins(fast.take_per_squad<Totals>(MAX_BINS)),
        marks(fast.take_per_squad<u8>(MAX_BINS)),
        occupied(fast.take_per_squad<u8>(MAX_BINS)) {}

  DEVICE void clear() const {
    Squad::fill(bins, MAX_BINS, Totals{});
    Squad::fill(marks, MAX_BINS, u8(0));
  }

  // Marks help one lane to find the bins of a few rows.
  template <bool marked, class Word = u64> DEVICE void add(u32 bin, const Item& item) const {
    if constexpr (ONE_LANE) {
      typedef typename Entries<Word, 2>::Type Both;
      *(Both*)&bins[bin] += (*(const Both*)&item & Both{~0ULL, ~0u}) | Both{0, 1ULL << 32};
      if (marked) marks[bin] = 1;
      return;
    }
    // Shared memory adds 32-bit words natively, but 64-bit words by a loop that retries.
    u32* words = (u32*)&bins[bin];
    const u32 low = item.amount, carry = atomic_add(&words[0], low) + low < low;
    atomic_add(&words[1], u32(item.amount >> 32) + carry);
    atomic_add(&words[2], item.weight);
    atomic_add(&words[3], 1u);
  }

  // In place of `add` and `list_occupied`, for a feature of two bins whose totals are known.
  template <class Lanes> DEVICE int set_pair(Totals first, Totals second) const {
    if (Lanes::leader()) {
      bins[0] = first;
      bins[1] = second;
      occupied[0] = !first.tally;
      occupied[1] = 1;
    }
    Lanes::sync();
    return (first.tally != 0) + (second.tally != 0);
  }

  DEVICE Totals take(u32 bin) const {
    const Totals totals = bins[bin];
    bins[bin] = {};
    return totals;
  }

  // Fills `occupied` and returns its length.
  template <class Lanes, bool marked, class Word = u64> DEVICE int list_occupied(int n_bins) const {
    if constexpr (ONE_LANE) {
      for (int bin = 0; !marked && bin < n_bins; ++bin) marks[bin] = bins[bin].tally != 0;
      return list_marked<Word>();
    } else {
      Lanes::sync();
      return Lanes::compact(
          n_bins, [&](i64 bin) { return bins[bin].tally != 0; }, [&](i64 bin, i64 place) { occupied[place] = bin; });
    }
  }

 private:
  // One lane does eight bins a step, without a branch. The first loop gathers their marks into a word's low byte.
  template <class Word, class Byte = u8> DEVICE int list_marked() const {
    static constexpr BitPositions<Byte> POSITIONS;
    typedef typename Entries<Word, 4>::Type Run;
    Run eights[MAX_BINS / sizeof(Run)];
    for (u32 run = 0; run < MAX_BINS / sizeof(Run); ++run) {
      Run joined = ((Run*)marks)[run];
      for (int shift = 7; shift <= 28; shift *= 2) joined |= joined >> shift;
      eights[run] = joined, ((Run*)marks)[run] = Run{};
    }
    u8* next = occupied;
    for (int first = 0; first < MAX_BINS; first += 32) {
      u32 bytes[4];
      for (int k = 0; k < 4; ++k) bytes[k] = ((const u8*)eights)[first + 8 * k];
      for (int k = 0; k < 4; ++k) {
        u64 listed;
        memcpy(&listed, POSITIONS.of[bytes[k]], 8);
        listed += (first + 8 * k) * 0x0101010101010101ULL;
        memcpy(next, &listed, 8);
        next += popcount(bytes[k]);
      }
    }
    return next - occupied;
  }
};

// How one lane sends a whole strip of rows down a small tree at once, as sets of one bit a row.
//
// Leaves lie in the order of their slots. For a fork, take the set of rows whose leaf lies after it: it follows
// from the sets of the two ancestors that bound the fork, and from its test, in two vector operations.
// Those sets are nested, so their parities spell out each row's slot in binary.
#pragma once
#include "models/forest.h"
#include "primitives/vectors.h"

constexpr int STRIP_ROWS = MAX_BINS;
constexpr int MOST_SET_SLOTS = 4096;

struct RowSets {
  // Row r is bit r / WORDS of word r % WORDS.
  static constexpr int WORDS = 16;
  struct Set {
    u16 words[WORDS];
  };
  struct Step {
    u32 test, left;
    u16 before, after;  // the numbers of the bounding sets
  };
  enum { NO_ROWS, ALL_ROWS, FIRST_STEP, UNUSED = 0xffff };

  i64 n_features;
  Set* going_right;  // for each strip and test
  Set* later;
  Step* steps;
  u16* set_of_slot;  // the rows whose leaf has this slot or a later one

  // With no strips, it takes no room.
  DEVICE RowSets(Arena& slow, i64 n_strips, i64 features)
      : n_features(n_strips ? features : 0),
        going_right(slow.take<Set>(n_strips * n_features * MAX_BINS)),
        later(slow.take<Set>(n_features ? FIRST_STEP + MOST_SET_SLOTS : 0)),
        steps(slow.take<Step>(n_features ? MOST_SET_SLOTS : 0)),
        set_of_slot(slow.take<u16>(n_features ? MOST_SET_SLOTS + 1 : 0)) {}

  // Planning a fork costs about as much as a fifth of a row's descent.
  DEVICE bool repay(i64 n_rows, i64 n_slots) const {
    return n_features && n_slots <= MOST_SET_SLOTS && 3 * n_rows >= n_slots + 64;
  }

  // `bins` has STRIP_ROWS for each feature.
  template <class Word> OUTLINED void load(i64 strip, const u8* bins, int n_rows) const {
    typedef typename Entries<Word, WORDS>::Type Rows;
    for (i64 feature = 0; feature < n_features; ++feature) {
      Set* sets = going_right + (strip * n_features + feature) * MAX_BINS;
      for (int bin = 0; bin < MAX_BINS; ++bin) sets[bin] = {};
      for (int row = 0; row < n_rows; ++row)
        sets[bins[feature * STRIP_ROWS + row]].words[row % WORDS] |= 1 << row / WORDS;
      Rows above = {};
      for (int bin = MAX_BINS - 1; bin >= 0; --bin) {
        const Rows own = *(Rows*)&sets[bin];
        *(Rows*)&sets[bin] = above, above |= own;
      }
    }
  }

  // Lists the tree's forks, each after its ancestors, and returns their number.
  OUTLINED int plan(const Fork* forks, int n_slots) const {
    for (int slot = 0; slot < n_slots; ++slot) set_of_slot[slot] = UNUSED;
    int n_steps = 0;
    const auto meet = [&](u32 node, Fork fork, u16 before, u16 after) {
      const bool is_leaf = fork.left == node;
      steps[n_steps] = {fork.test, fork.left, before, after};
      set_of_slot[is_leaf ? node / 2 : MOST_SET_SLOTS] = before;
      n_steps += !is_leaf;
    };
    meet(0, forks[0], ALL_ROWS, NO_ROWS);
    for (int number = 0; number < n_steps; ++number) {
      const Step step = steps[number];
      const Fork left = forks[step.left], right = forks[step.left + 1];
      meet(step.left, left, step.before, FIRST_STEP + number);
      meet(step.left + 1, right, FIRST_STEP + number, step.after);
    }
    for (int slot = n_slots - 1, next = NO_ROWS; slot >= 0; --slot) {
      const int own = set_of_slot[slot];
      set_of_slot[slot] = next = own ^ ((own ^ next) & -int(own == UNUSED));
    }
    return n_steps;
  }

  // The slot of each row's leaf in the planned tree.
  template <class Word> OUTLINED void find_slots(i64 strip, int n_steps, int n_slots, Word* slots) const {
    typedef typename Entries<Word, WORDS>::Type Rows;
    const Rows* tests = (const Rows*)going_right + strip * n_features * MAX_BINS;
    const Step* planned = steps;
    const u16* numbers = set_of_slot;
    Rows *sets = (Rows*)later, planes[WORDS] = {}, parity = {};
    sets[NO_ROWS] = Rows{}, sets[ALL_ROWS] = ~Rows{};
    for (i64 number = 0; number < n_steps; ++number) {
      const Step& step = planned[number];
      sets[FIRST_STEP + number] = sets[step.after] | (sets[step.before] & tests[step.test]);
    }
    for (int bit = bit_width(n_slots - 1) - 1; bit >= 0; --bit) {
      for (i64 slot = 1 << bit; slot < n_slots; slot += 2 << bit) parity ^= sets[numbers[slot]];
      planes[bit] = parity;
    }
    // Swaps bit j of planes[i] with bit i of planes[j], in every word.
    Word low_halves = 0xff;
    for (int half = WORDS / 2; half; half /= 2, low_halves ^= low_halves << half)
      for (int pair = 0; pair < WORDS / 2; ++pair) {
        const int i = pair + (pair & -half);
        const Rows differing = (planes[i] >> half ^ planes[i + half]) & low_halves;
        planes[i] ^= differing << half, planes[i + half] ^= differing;
      }
    for (int i = 0; i < WORDS; ++i) ((Rows*)slots)[i] = planes[i];
  }
};

// A set of nodes as one bit each, in memory that one team owns.
#pragma once
#include "team.h"

struct Bitmap {
  u64* words;
  i64 n_words;

  DEVICE Bitmap(Arena& arena, i64 n_nodes)
      : words(arena.take<u64>(divide_up(n_nodes, 64))), n_words(divide_up(n_nodes, 64)) {}

  DEVICE bool has(u32 node) const { return words[node / 64] >> (node % 64) & 1; }
  DEVICE void insert(u32 node) const { Team::set_bits(&words[node / 64], 1ULL << (node % 64)); }
  DEVICE void clear(int site = HERE) const { Team::fill(words, n_words, 0ULL, site); }
};

// Calls emit(node, position) for the set bits of word(0), word(1), ..., in rising order.
// A team collective. Returns their number.
template <class Word, class Emit> DEVICE i64 list_bits(i64 n_words, Word word, Emit emit, int site = HERE) {
  return Team::prefix_sums<i64>(
      n_words, [&](i64 index) { return popcount(word(index)); },
      [&](i64 index, i64 position) {
        for (u64 left = word(index); left; left &= left - 1) emit(i32(index * 64 + lowest_bit(left)), position++);
      },
      site);
}

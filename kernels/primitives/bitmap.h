// A set of nodes as one bit each, in memory that one team owns.
#pragma once
#include "primitives/team.h"
#include "primitives/vectors.h"

struct Bitmap {
  u64* words;
  i64 n_words;

  DEVICE Bitmap(Arena& arena, i64 n_nodes)
      : words(arena.take<u64>(divide_up(n_nodes, 64))), n_words(divide_up(n_nodes, 64)) {}

  DEVICE bool has(u32 node) const { return words[node / 64] >> (node % 64) & 1; }
  // Whether the node is new. A GPU's shared memory has native atomics only on 32 bits.
  DEVICE bool insert(u32 node) const {
    if (ONE_LANE) return !(Team::set_bits(&words[node / 64], 1ULL << (node % 64)) >> (node % 64) & 1);
    return !(Team::set_bits((u32*)words + node / 32, 1u << (node % 32)) >> (node % 32) & 1);
  }
  // The node must be in the set, and only one lane may erase it.
  DEVICE void erase(u32 node) const { Team::add(&words[node / 64], 0 - (1ULL << (node % 64))); }
  DEVICE void clear(int site = HERE) const { Team::fill(words, n_words, 0ULL, site); }
};

// From this many bits in a word, a squad lists it together, so that its stores coalesce.
constexpr int DENSE_WORD_BITS = 16;

// Calls emit(node, position) for the set bits of word(0), word(1), ..., in rising order.
// A team collective. Returns their number.
template <class Word, class Emit> DEVICE i64 list_bits(i64 n_words, Word word, Emit emit, int site = HERE) {
  i64 listed = 0;
  for (i64 base = 0; base < n_words; base += Team::size()) {
    const i64 index = base + Team::lane();
    const u64 own = index < n_words ? u64(word(index)) : 0;
    const Scan<int> place = Team::scan(popcount(own), site);
    i64 position = listed + place.before;
    listed += place.total;

    const bool dense = !ONE_LANE && popcount(own) >= DENSE_WORD_BITS;
    for (u64 left = dense ? 0 : own; left; left &= left - 1) emit(i32(index * 64 + lowest_bit(left)), position++);
    for (u32 owners = target::ballot(dense, site); owners; owners &= owners - 1) {
      const int owner = lowest_bit(owners);
      const u64 bits = target::shuffle(own, owner, site);
      const i64 first = target::shuffle(position, owner, site), first_node = (index - Squad::lane() + owner) * 64;
      for (i64 bit : Squad::range(64))
        if (bits >> bit & 1) emit(i32(first_node + bit), first + popcount(bits & ((1ULL << bit) - 1)));
    }
  }
  Team::sync(site);
  return listed;
}

// Stores `first` plus the number of each set bit, in rising order. There are `count` of them. A team collective.
// Where they are dense, one lane lists a byte at a time from a table, since it could not predict a word's end.
template <class Node> DEVICE void store_bits(const u64* words, i64 n_words, Node first, i64 count, Node* nodes) {
  i64 done = 0;
  if constexpr (ONE_LANE) {
    typedef typename Entries<Node, 8>::Type Eight;
    static constexpr BitPositions<Node> POSITIONS;
    Eight base = Eight{} + first;
    for (const Node* end = count >= n_words ? nodes + count : nodes; end - nodes >= 64 + 8; ++done)
      for (u64 word = words[done], byte = 0; byte < 8; ++byte, word >>= 8, base += 8) {
        *(Eight*)nodes = *(const Eight*)POSITIONS.of[u8(word)] + base;
        nodes += popcount(u32(u8(word)));
      }
  }
  list_bits(
      n_words - done, [&](i64 word) { return words[done + word]; },
      [&](i32 bit, i64 place) { nodes[place] = first + done * 64 + bit; });
}

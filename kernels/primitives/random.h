// Counter-based random numbers: a value depends on (seed, replicate, element) and on nothing else.
// The mixer is the finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
#pragma once
#include "primitives/team.h"

struct Stream {
  u64 key;

  DEVICE Stream(u64 seed, i64 replicate) : key(mix(seed + GOLDEN * u64(replicate))) {}
  // An independent stream for one part of a replicate, such as a chain or a tree.
  DEVICE Stream part(i64 index) const { return Stream(mix(~key), index); }

  // One-to-one in `element`, so the keys of distinct elements never tie.
  DEVICE u64 bits(u64 element) const { return mix(key + GOLDEN * element); }
  DEVICE i64 below(u64 element, i64 bound) const { return multiply_high(bits(element), bound); }
  // In [0, 1).
  DEVICE f64 uniform(u64 element) const { return f64(bits(element) >> 11) * 0x1p-53; }

 private:
  static constexpr u64 GOLDEN = 0x9e3779b97f4a7c15ULL;
  DEVICE static u64 mix(u64 word) {
    word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9ULL;
    word = (word ^ (word >> 27)) * 0x94d049bb133111ebULL;
    return word ^ (word >> 31);
  }
};

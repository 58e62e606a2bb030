// What the host and lanes targets share: intrinsics, and the entry point that Python calls.
// Each of them defines DEVICE first.
#pragma once
#include <math.h>
#include <string.h>

#include <utility>

#include "primitives/targets/types.h"

// In place of DEVICE, for a tight loop that the host's compiler would starve of registers inside a large kernel.
#define OUTLINED inline __attribute__((noinline))
#define ROLLED
// For a short loop of fixed length, which GCC would otherwise unroll before it tries to vectorise it.
#define VECTORISED _Pragma("GCC unroll 4")
#define EXPORTED extern "C" __attribute__((visibility("default")))
// An entry point returns null, or the text of a fault that the target found.
#define KERNEL(name, ...)                                                          \
  static void name(const Team team, __VA_ARGS__);                                  \
  EXPORTED const char* launch_##name(const Launch* launch, const u64* arguments) { \
    return target::run(*launch, [&] { call(name, Team(*launch), arguments); });    \
  }                                                                                \
  static void name(const Team team, __VA_ARGS__)
#define LEAN_KERNEL KERNEL

// Every kernel argument travels as one 64-bit word.
template <class T> T from_word(u64 word) {
  static_assert(sizeof(T) == sizeof(word), "kernel arguments are pointers, i64, u64 or f64");
  T value;
  memcpy(&value, &word, sizeof value);
  return value;
}
template <class First, class... Rest, size_t... I>
void call(void (*kernel)(First, Rest...), First first, const u64* words, std::index_sequence<I...>) {
  kernel(first, from_word<Rest>(words[I])...);
}
template <class First, class... Rest>
void call(void (*kernel)(First, Rest...), First first, const u64* words) {
  call(kernel, first, words, std::index_sequence_for<Rest...>());
}

template <class T> DEVICE T atomic_add(T* at, T value) {
  return __atomic_fetch_add(at, value, __ATOMIC_RELAXED);
}
template <class T> DEVICE T atomic_or(T* at, T value) {
  return __atomic_fetch_or(at, value, __ATOMIC_RELAXED);
}
template <class T> DEVICE T atomic_load(const T* at) { return __atomic_load_n(at, __ATOMIC_RELAXED); }
template <class T> DEVICE T atomic_cas(T* at, T expected, T value) {
  __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
template <class T> DEVICE T atomic_min(T* at, T value) {
  T seen = atomic_load(at);
  while (value < seen && atomic_cas(at, seen, value) != seen) seen = atomic_load(at);
  return seen;
}
template <class T> DEVICE T atomic_max(T* at, T value) {
  T seen = atomic_load(at);
  while (value > seen && atomic_cas(at, seen, value) != seen) seen = atomic_load(at);
  return seen;
}

DEVICE int popcount(u32 word) { return __builtin_popcount(word); }
DEVICE int popcount(u64 word) { return __builtin_popcountll(word); }
DEVICE int lowest_bit(u64 word) { return __builtin_ctzll(word); }
DEVICE int bit_width(u64 word) { return word ? 64 - __builtin_clzll(word) : 0; }
DEVICE u64 multiply_high(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }
DEVICE void prefetch(const void* at) { __builtin_prefetch(at); }

// Of two entries each. GCC has the builtin from version 12, and makes slower code without it.
template <class Half, class Whole> DEVICE void join_vectors(Half low, Half high, Whole& joined) {
#if defined(__clang__) || __GNUC__ >= 12
  joined = __builtin_shufflevector(low, high, 0, 1, 2, 3);
#else
  joined = Whole{low[0], low[1], high[0], high[1]};
#endif
}

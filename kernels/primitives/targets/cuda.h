// The CUDA target: a team is a thread block and a squad is a warp.
#pragma once
#include "primitives/targets/types.h"

#define DEVICE __device__ __forceinline__
#define OUTLINED DEVICE
#define VECTORISED
#define HERE 0
// Keeps the next loop a loop. Unrolled at every call of a collective, it can double compile time.
#define ROLLED _Pragma("unroll 1")
// The bound caps registers so that every team size the launcher allows can start.
#define KERNEL(name, ...) \
  extern "C" __global__ void __launch_bounds__(MAX_TEAM) name(const Team team, __VA_ARGS__)
// For teams of up to MAX_LEAN_TEAM lanes. Three of the largest fit a multiprocessor, at 80 registers a lane.
#define LEAN_KERNEL(name, ...) \
  extern "C" __global__ void __launch_bounds__(MAX_LEAN_TEAM, 3) name(const Team team, __VA_ARGS__)

constexpr int WARP = GPU_WARP;

namespace target {
constexpr u32 ALL_LANES = 0xffffffffu;

DEVICE int lane() { return threadIdx.x; }
DEVICE int size() { return blockDim.x; }
DEVICE i64 team_index() { return blockIdx.x; }
DEVICE i64 first_task(const Launch&) { return blockIdx.x; }
DEVICE i64 task_after(const Launch&, i64 task) { return task + gridDim.x; }

DEVICE void sync_team(int) { __syncthreads(); }
DEVICE void sync_warp(int) { __syncwarp(); }
DEVICE u32 ballot(bool vote, int) { return __ballot_sync(ALL_LANES, vote); }
template <class T> DEVICE T shuffle(T value, int source, int) {
  u32 words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof value);
  for (u32& word : words) word = __shfl_sync(ALL_LANES, word, source);
  memcpy(&value, words, sizeof value);
  return value;
}

template <class T> DEVICE T* warp_slots() {
  __shared__ T slots[WARP];
  return slots;
}
DEVICE char* shared_memory() {
  extern __shared__ __align__(SCRATCH_ALIGNMENT) char memory[];
  return memory;
}
DEVICE i64 guard_piece(char*, i64, const char*) { return 0; }
}  // namespace target

template <class T> DEVICE T atomic_add(T* at, T value) { return atomicAdd(at, value); }
DEVICE i64 atomic_add(i64* at, i64 value) { return atomicAdd((u64*)at, (u64)value); }
template <class T> DEVICE T atomic_or(T* at, T value) { return atomicOr(at, value); }
DEVICE i64 atomic_or(i64* at, i64 value) { return atomicOr((u64*)at, (u64)value); }
template <class T> DEVICE T atomic_min(T* at, T value) { return atomicMin(at, value); }
template <class T> DEVICE T atomic_max(T* at, T value) { return atomicMax(at, value); }
template <class T> DEVICE T atomic_cas(T* at, T expected, T value) {
  return atomicCAS(at, expected, value);
}
DEVICE i64 atomic_cas(i64* at, i64 expected, i64 value) {
  return atomicCAS((u64*)at, (u64)expected, (u64)value);
}
template <class T> DEVICE T atomic_load(const T* at) { return *(const volatile T*)at; }

DEVICE int popcount(u32 word) { return __popc(word); }
DEVICE int popcount(u64 word) { return __popcll(word); }
DEVICE int lowest_bit(u64 word) { return __ffsll(word) - 1; }
DEVICE int bit_width(u64 word) { return 64 - __clzll(word); }
DEVICE u64 multiply_high(u64 a, u64 b) { return __umul64hi(a, b); }
DEVICE void prefetch(const void*) {}

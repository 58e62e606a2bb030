// The lanes target, for tests on x86-64 Linux: teams of GPU size, with each lane a fiber.
//
// A lane runs alone until it reaches a barrier, and a warp runs as far ahead of the others as its
// barriers allow, so code that lacks a barrier reads poisoned or stale memory. Lanes that meet at
// different barriers end the launch with a fault. Built with ASan and UBSan for bounds.
#pragma once
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <random>
#include <string>
#include <vector>

// Not forced inline: under the sanitizers, that more than doubles the time to compile.
#define DEVICE inline
#include "primitives/targets/cpu.h"

#define HERE __builtin_LINE()

constexpr int WARP = GPU_WARP;

// Saves the callee-saved registers and the stack pointer, then resumes another stack.
extern "C" void switch_stack(void** save, void* resume);
asm(R"(.pushsection .text
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi); mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
.popsection)");

namespace fibers {
constexpr int STACK_WORDS = 16384, SAVED_REGISTERS = 6, POISON = 0xCD;
constexpr i64 MAX_TEAMS = 3, GUARD_BYTES = SCRATCH_ALIGNMENT;
enum Order { FORWARD, REVERSED, SHUFFLED };
enum Wait { WARP_BARRIER, TEAM_BARRIER, FINISHED };

struct Lane {
  void* stack_pointer;
  Wait wait;
  int site;
  int exchanges;
  u64 offered[2];  // alternated, so one barrier per shuffle is enough
};

inline Order order = FORWARD;
inline Lane lanes[MAX_TEAM];
alignas(16) inline void* stacks[MAX_TEAM][STACK_WORDS];
inline void* scheduler;
inline int current, team_size;
inline i64 team_index, n_teams;
inline char* shared;
inline std::function<void()> body;
inline std::string fault;
inline std::minstd_rand shuffler;

inline void pause(Wait wait, int site) {
  lanes[current].wait = wait;
  lanes[current].site = site;
  switch_stack(&lanes[current].stack_pointer, scheduler);
}

inline void start() {
  body();
  pause(FINISHED, 0);
}

inline std::vector<int> turns(int count) {
  std::vector<int> result(count);
  std::iota(result.begin(), result.end(), 0);
  if (order == REVERSED) std::reverse(result.begin(), result.end());
  if (order == SHUFFLED) std::shuffle(result.begin(), result.end(), shuffler);
  return result;
}

inline bool agree(int first, int count) {
  for (int other = first; other < first + count && fault.empty(); ++other)
    if (lanes[other].wait != lanes[first].wait || lanes[other].site != lanes[first].site)
      fault = "mismatched barrier: lane " + std::to_string(first) + " is at line " +
              std::to_string(lanes[first].site) + " and lane " + std::to_string(other) +
              " at line " + std::to_string(lanes[other].site) + " (0 is the kernel's end)";
  return fault.empty();
}

inline bool run_warp(int first) {
  const std::vector<int> sequence = turns(WARP);
  do {
    for (int turn : sequence) {
      current = first + turn;
      switch_stack(&scheduler, lanes[current].stack_pointer);
    }
    if (!agree(first, WARP)) return false;
  } while (lanes[first].wait == WARP_BARRIER);
  return true;
}

inline void run_team() {
  for (int lane = 0; lane < team_size; ++lane) {
    void** entry = &stacks[lane][STACK_WORDS - 2];  // leaves the stack aligned as after a call
    *entry = (void*)start;
    lanes[lane] = {entry - SAVED_REGISTERS, FINISHED, 0, 0, {}};
  }
  do {
    for (int warp : turns(team_size / WARP))
      if (!run_warp(warp * WARP)) return;
  } while (agree(0, team_size) && lanes[0].wait != FINISHED);
}

// Offers a word to the warp, and returns where each lane's word is once all have offered.
inline int offer(u64 word, int site) {
  const int slot = lanes[current].exchanges++ & 1;
  lanes[current].offered[slot] = word;
  pause(WARP_BARRIER, site);
  return slot;
}
}  // namespace fibers

EXPORTED void set_lane_order(int order) { fibers::order = fibers::Order(order); }

namespace target {
inline int lane() { return fibers::current; }
inline int size() { return fibers::team_size; }
inline i64 team_index() { return fibers::team_index; }
inline i64 first_task(const Launch&) { return fibers::team_index; }
inline i64 task_after(const Launch&, i64 task) { return task + fibers::n_teams; }

inline void sync_team(int site) { fibers::pause(fibers::TEAM_BARRIER, site); }
inline void sync_warp(int site) { fibers::pause(fibers::WARP_BARRIER, site); }
inline u32 ballot(bool vote, int site) {
  const int slot = fibers::offer(vote, site), first = lane() / WARP * WARP;
  u32 votes = 0;
  for (int i = 0; i < WARP; ++i) votes |= u32(fibers::lanes[first + i].offered[slot]) << i;
  return votes;
}
template <class T> T shuffle(T value, int source, int site) {
  u64 words[(sizeof(T) + 7) / 8] = {};
  memcpy(words, &value, sizeof value);
  for (u64& word : words) {
    const int slot = fibers::offer(word, site);
    word = fibers::lanes[lane() / WARP * WARP + (source & (WARP - 1))].offered[slot];
  }
  memcpy(&value, words, sizeof value);
  return value;
}

template <class T> T* warp_slots() {
  static T slots[WARP];
  return slots;
}
inline char* shared_memory() { return fibers::shared; }

// Fences a piece of scratch off from the next one. Returns the extra bytes that takes.
inline i64 guard_piece(char* piece, i64 bytes, const char* end) {
  if (piece + bytes + fibers::GUARD_BYTES > end) {
    fibers::fault = "the kernel takes more scratch than was measured";
    fibers::pause(fibers::FINISHED, 0);
  }
  __asan_poison_memory_region(piece + bytes, fibers::GUARD_BYTES);
  return fibers::GUARD_BYTES;
}

template <class Body> const char* run(const Launch& launch, Body kernel) {
  using namespace fibers;
  body = kernel;
  fault.clear();
  team_size = launch.team_size;
  n_teams = std::min(launch.n_tasks, MAX_TEAMS);
  const i64 scratch_bytes = n_teams * (launch.scratch_bytes + launch.spilled_bytes);
  memset(launch.scratch, POISON, scratch_bytes);
  for (int team : turns(n_teams)) {
    std::vector<char> shared_memory(launch.fast_bytes - launch.spilled_bytes, char(POISON));
    shared = shared_memory.data();
    fibers::team_index = team;
    if (fault.empty()) run_team();
  }
  __asan_unpoison_memory_region(launch.scratch, scratch_bytes);
  return fault.empty() ? nullptr : fault.c_str();
}
}  // namespace target

// The host target: a team is one lane, so collectives fold away and range loops are plain loops.
// pool.cpp calls the entry point from several threads, which draw tasks from one counter.
#pragma once
#include <time.h>

#define DEVICE inline __attribute__((always_inline))
#include "primitives/targets/cpu.h"

#define HERE 0

constexpr int WARP = 1;

inline i64 nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000LL + now.tv_nsec;
}

namespace target {
constexpr int lane() { return 0; }
constexpr int size() { return 1; }
constexpr i64 team_index() { return 0; }  // each thread is handed its own scratch
DEVICE i64 first_task(const Launch& launch) { return atomic_add(launch.next_task, 1LL); }
DEVICE i64 task_after(const Launch& launch, i64) {
  return launch.deadline && nanoseconds() > launch.deadline ? launch.n_tasks : first_task(launch);
}

DEVICE void sync_team(int) {}
DEVICE void sync_warp(int) {}
DEVICE u32 ballot(bool vote, int) { return vote; }
template <class T> DEVICE T shuffle(T value, int, int) { return value; }

template <class T> DEVICE T* warp_slots() { return nullptr; }
DEVICE char* shared_memory() { return nullptr; }
DEVICE i64 guard_piece(char*, i64, const char*) { return 0; }

template <class Body> const char* run(const Launch&, Body body) {
  body();
  return nullptr;
}
}  // namespace target

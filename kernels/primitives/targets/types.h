// Fixed-width types (NVRTC has no <stdint.h>) and the first argument of every kernel.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// Laid out as LAUNCH in gpucp/backend/launch.py.
struct Launch {
  i64 n_tasks;
  i64 team_size;
  char* scratch;       // per team: scratch_bytes, then spilled_bytes
  i64 scratch_bytes;
  i64 fast_bytes;
  i64 spilled_bytes;   // fast_bytes if they are in global memory, 0 if in shared memory
  i64* next_task;      // host: the counter that threads draw tasks from; with no tasks, where Needs go
  i64 deadline;        // host: the time after which this thread draws no more tasks, or 0
};

// What a kernel's SCRATCH takes.
struct Needs {
  i64 fast_bytes, fast_pieces, slow_bytes, slow_pieces;
};

constexpr i64 SCRATCH_ALIGNMENT = 64;
constexpr int GPU_WARP = 32, MAX_TEAM = 512, MAX_LEAN_TEAM = 256;

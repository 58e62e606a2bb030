// Simple random walks. A team moves a group of walkers in lockstep.
//
// Reading an arc is a cache miss, so it is prefetched when it is chosen and read one round of the
// group later. Visits gather in a tile and leave it walker by walker, in whole cache lines.
// Step t of a chain depends only on (seed, replicate, chain, t) and on where the walker stands.
#include "primitives/random.h"

constexpr int WALKERS = 128, TILE_STEPS = 32;
constexpr int TILE_PITCH = TILE_STEPS + 1;  // spreads a column over the banks of shared memory

// A lone lane also fetches the row that a walker will stand on, some turns before it is read.
DEVICE void prefetch_coming_row(const i64* indptr, const i32* const* places, u64 walker) {
  constexpr u64 TURNS_AHEAD = 12;
  if (ONE_LANE) prefetch(indptr + *places[(walker + TURNS_AHEAD) % WALKERS]);
}

// Takes steps [first_step, end_step) from `positions`, and updates them. Visit t is the position
// before step t, and `visits` has a row for each walker that starts at visit `burn_in`. A task's share
// is at most WALKERS.
KERNEL(advance, const i64* indptr, const i32* indices, i64 n_walkers, i64 chains, u64 seed, i64 first_replicate,
       i64 first_step, i64 end_step, i64 burn_in, i64 length, i32* positions, i32* visits) {
  SCRATCH(i32* tile = fast.take<i32>(WALKERS * TILE_PITCH);
          const i32** places = fast.take<const i32*>(WALKERS);  // where to read each walker's node
          Stream* streams = fast.take<Stream>(WALKERS));

  for (i64 task : team.tasks()) {
    const i64 first = team.share(task, n_walkers).begin, group = team.share(task, n_walkers).size();
    if (!group) continue;
    for (i64 walker : team.range(WALKERS)) {
      places[walker] = positions + first + (walker < group ? walker : 0);
      streams[walker] = Stream(seed, first_replicate + (first + walker) / chains).part((first + walker) % chains);
    }
    for (i64 base = first_step; base < end_step; base += TILE_STEPS) {
      const i64 steps = smaller<i64>(TILE_STEPS, end_step - base);
      for (i64 step = 0; step < steps; ++step)
        for (i64 walker : team.range(group)) {
          prefetch_coming_row(indptr, places, walker);
          const Span row = segment(indptr, tile[walker * TILE_PITCH + step] = *places[walker]);
          const i32* arc = indices + row.begin + streams[walker].below(base + step, row.size());
          prefetch(arc);
          if (row.size()) places[walker] = arc;
        }
      team.sync();
      for (i64 walker : team.by_squad({0, group}))
        for (i64 step : Squad::range(larger<i64>(burn_in - base, 0), steps))
          visits[(first + walker) * length + base + step - burn_in] = tile[walker * TILE_PITCH + step];
      team.sync();
    }
    for (i64 walker : team.range(group)) positions[first + walker] = *places[walker];
  }
}

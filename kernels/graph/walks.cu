// Random walks. A team moves a group of walkers in lockstep.
//
// Reading an arc is a cache miss, so a step has two halves, one round of the group apart: the walker
// proposes an arc, which is prefetched, and then arrives, at its end or where its kind of step sends it.
// Visits gather in a tile and leave it walker by walker, in whole cache lines.
// Step t of a chain depends only on (seed, replicate, chain, t) and on the walker's last two nodes.
#include "primitives/random.h"

enum Step { SIMPLE, NON_BACKTRACKING, METROPOLIS };

constexpr int WALKERS = 128, TILE_STEPS = 32;
constexpr int TILE_PITCH = TILE_STEPS + 1;  // spreads a column over the banks of shared memory

struct Arcs {
  const i64* indptr;
  const i32* indices;
  DEVICE Span row(i32 node) const { return segment(indptr, node); }
};

// The node that a walker proposed from, and the one before that. Each is -1 where there was none.
struct Memory {
  i32 here, before;
};

// To a uniformly drawn neighbour.
struct Simple {
  DEVICE static i64 choices(i64 degree, const Memory&) { return degree; }
  DEVICE static i32 arrive(const Arcs&, i32 proposed, Memory&, const Stream&, i64) { return proposed; }
};

// To any neighbour but the one it came from, unless there is no other. The last arc of the row is
// never proposed, and stands in for the one that leads back.
struct NonBacktracking {
  DEVICE static i64 choices(i64 degree, const Memory& memory) { return degree - (degree > 1 && memory.before >= 0); }
  DEVICE static i32 arrive(const Arcs& arcs, i32 proposed, Memory& memory, const Stream&, i64) {
    if (proposed == memory.before && proposed != memory.here) proposed = arcs.indices[arcs.row(memory.here).end - 1];
    memory = {proposed, memory.here};
    return proposed;
  }
};

// Accepts a neighbour with probability min(1, own degree / its degree), and otherwise stays.
struct Metropolis {
  DEVICE static i64 choices(i64 degree, const Memory&) { return degree; }
  DEVICE static i32 arrive(const Arcs& arcs, i32 proposed, Memory& memory, const Stream& stream, i64 step) {
    if (memory.here < 0 || stream.below(~step, arcs.row(proposed).size()) < arcs.row(memory.here).size())
      memory.here = proposed;
    return memory.here;
  }
};

struct Walkers {
  i32* tile;
  const i32** places;  // where to read each walker's proposal
  Stream* streams;
  Memory* memories;
  i64 count;

  DEVICE explicit Walkers(Arena& arena)
      : tile(arena.take<i32>(WALKERS * TILE_PITCH)), places(arena.take<const i32*>(WALKERS)),
        streams(arena.take<Stream>(WALKERS)), memories(arena.take<Memory>(WALKERS)), count(0) {}

  template <class Kind> DEVICE i32 arrive(const Arcs& arcs, i64 walker, i64 step) const {
    return Kind::arrive(arcs, *places[walker], memories[walker], streams[walker], step);
  }

  // A lone lane also fetches the row that a walker will stand on, some turns before it is read.
  DEVICE void prefetch_coming_row(const Arcs& arcs, u64 walker) const {
    constexpr u64 TURNS_AHEAD = 12;
    if (ONE_LANE) prefetch(arcs.indptr + *places[(walker + TURNS_AHEAD) % WALKERS]);
  }

  template <class Kind> DEVICE void fill_tile(const Arcs arcs, i64 base, i64 steps) const {
    for (i64 step = 0; step < steps; ++step)
      for (i64 walker : Team::range(count)) {
        prefetch_coming_row(arcs, walker);
        const Span row = arcs.row(tile[walker * TILE_PITCH + step] = arrive<Kind>(arcs, walker, base + step));
        const i64 choices = Kind::choices(row.size(), memories[walker]);
        const i32* arc = arcs.indices + row.begin + streams[walker].below(base + step, choices);
        prefetch(arc);
        if (row.size()) places[walker] = arc;
      }
  }
};

template <class Use> DEVICE void with_kind(i64 kind, Use use) {
  if (kind == SIMPLE) use(Simple{});
  else if (kind == NON_BACKTRACKING) use(NonBacktracking{});
  else use(Metropolis{});
}

// Takes steps [first_step, end_step) from `positions`, and updates them and `previous`, which starts
// as -1. Visit t is the position before step t, and `visits` has a row for each walker that starts at
// visit `burn_in`. A task's share is at most WALKERS.
KERNEL(advance, const i64* indptr, const i32* indices, i64 kind, i64 n_walkers, i64 chains, u64 seed,
       i64 first_replicate, i64 replicate_stride, i64 first_step, i64 end_step, i64 burn_in, i64 length, i32* positions,
       i32* previous, i32* visits) {
  SCRATCH(Walkers group(fast));
  const Arcs arcs{indptr, indices};

  for (i64 task : team.tasks()) {
    const i64 first = team.share(task, n_walkers).begin;
    if (!(group.count = team.share(task, n_walkers).size())) continue;
    for (i64 walker : team.range(WALKERS)) {
      const i64 own = first + (walker < group.count ? walker : 0);
      group.places[walker] = positions + own;
      group.memories[walker] = {walker < group.count ? previous[own] : -1, -1};
      group.streams[walker] = Stream(seed, first_replicate + own / chains * replicate_stride).part(own % chains);
    }
    with_kind(kind, [&](auto step_kind) {
      using Kind = decltype(step_kind);
      for (i64 base = first_step; base < end_step; base += TILE_STEPS) {
        const i64 steps = smaller<i64>(TILE_STEPS, end_step - base);
        group.fill_tile<Kind>(arcs, base, steps);
        team.sync();
        for (i64 walker : team.by_squad({0, group.count}))
          for (i64 step : Squad::range(larger<i64>(burn_in - base, 0), steps))
            visits[(first + walker) * length + base + step - burn_in] = group.tile[walker * TILE_PITCH + step];
        team.sync();
      }
      for (i64 walker : team.range(group.count)) {
        positions[first + walker] = group.arrive<Kind>(arcs, walker, end_step);
        previous[first + walker] = group.memories[walker].before;
      }
    });
  }
}

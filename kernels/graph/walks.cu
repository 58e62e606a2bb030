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
  u64* draws;
  Memory* memories;
  i64 count;

  DEVICE explicit Walkers(Arena& arena)
      : tile(arena.take<i32>(WALKERS * TILE_PITCH)), places(arena.take<const i32*>(WALKERS)),
        streams(arena.take<Stream>(WALKERS)), draws(arena.take<u64>(WALKERS)), memories(arena.take<Memory>(WALKERS)),
        count(0) {}

  template <class Kind> DEVICE i32 arrive(const Arcs& arcs, i64 walker, i64 step) const {
    return Kind::arrive(arcs, *places[walker], memories[walker], streams[walker], step);
  }

  // A loop of its own, which the host vectorises.
  DEVICE void draw(i64 step) const {
    for (i64 walker : Team::range(count)) draws[walker] = streams[walker].bits(step);
  }

  // A lone lane can fetch the row that a walker will stand on, some turns before it is read.
  DEVICE void prefetch_coming_row(const Arcs& arcs, i64 walker) const {
    constexpr i64 TURNS_AHEAD = 16;
    const i64 coming = walker + TURNS_AHEAD - (walker + TURNS_AHEAD < count ? 0 : count);
    if (ONE_LANE && coming < count) prefetch(arcs.indptr + *places[coming]);
  }

  template <class Kind, bool ROWS_MISS> DEVICE void take_step(const Arcs& arcs, i64 step, i32* column) const {
    draw(step);
    for (i64 walker : Team::range(count)) {
      if (ROWS_MISS) prefetch_coming_row(arcs, walker);
      const Span row = arcs.row(column[walker * TILE_PITCH] = arrive<Kind>(arcs, walker, step));
      const i64 choices = Kind::choices(row.size(), memories[walker]);
      const i32* arc = arcs.indices + row.begin + multiply_high(draws[walker], choices);
      prefetch(arc);
      if (row.size()) places[walker] = arc;
    }
  }
};

// The lines that the tile will go to are fetched a few at each step. `rows` has one of `length` for each walker.
template <class Kind, bool ROWS_MISS>
OUTLINED void fill_tile(const Walkers group, const Arcs arcs, i64 base, i64 steps, const i32* rows, i64 length) {
  for (i64 step = 0; step < steps; ++step) {
    group.take_step<Kind, ROWS_MISS>(arcs, base + step, group.tile + step);
    for (i64 walker = step; ONE_LANE && walker < group.count; walker += TILE_STEPS) {
      prefetch(rows + walker * length + steps / 2);
      prefetch(rows + walker * length + steps - 1);
    }
  }
}

DEVICE void copy_rows(const i32* __restrict__ tile, i64 count, i64 steps, i32* __restrict__ rows, i64 length) {
  for (i64 walker : Team::by_squad({0, count}))
    for (i64 step : Squad::range(steps)) rows[walker * length + step] = tile[walker * TILE_PITCH + step];
}

template <class Use> DEVICE void with_kind(i64 kind, Use use) {
  if (kind == SIMPLE) use(Simple{});
  else if (kind == NON_BACKTRACKING) use(NonBacktracking{});
  else use(Metropolis{});
}

// Takes steps [first_step, end_step) from `positions`, and updates them and `previous`, which starts
// as -1. Visit t is the position before step t, and `visits` has a row for each walker that starts at
// visit `burn_in`. A task's share is at most WALKERS. `rows_miss` says that `indptr` is too large for the cache.
KERNEL(advance, const i64* indptr, const i32* indices, i64 rows_miss, i64 kind, i64 n_walkers, i64 chains, u64 seed,
       i64 first_replicate, i64 replicate_stride, i64 first_step, i64 end_step, i64 burn_in, i64 length, i32* positions,
       i32* previous, i32* visits) {
  SCRATCH(Walkers group(fast));
  const Arcs arcs{indptr, indices};

  for (i64 task : team.tasks()) {
    const i64 first = team.share(task, n_walkers).begin;
    if (!(group.count = team.share(task, n_walkers).size())) continue;
    for (i64 walker : team.range(group.count)) {
      const i64 own = first + walker;
      group.places[walker] = positions + own;
      group.memories[walker] = {previous[own], -1};
      group.streams[walker] = Stream(seed, first_replicate + own / chains * replicate_stride).part(own % chains);
    }
    with_kind(kind, [&](auto step_kind) {
      using Kind = decltype(step_kind);
      for (i64 base = first_step; base < end_step; base += TILE_STEPS) {
        const i64 steps = smaller<i64>(TILE_STEPS, end_step - base);
        i32* rows = visits + first * length + larger<i64>(base - burn_in, 0);
        if (rows_miss) fill_tile<Kind, true>(group, arcs, base, steps, rows, length);
        else fill_tile<Kind, false>(group, arcs, base, steps, rows, length);
        team.sync();
        const i64 skipped = larger<i64>(burn_in - base, 0);
        if (steps - skipped == TILE_STEPS) copy_rows(group.tile, group.count, TILE_STEPS, rows, length);
        else copy_rows(group.tile + smaller(skipped, steps), group.count, steps - skipped, rows, length);
        team.sync();
      }
      for (i64 walker : team.range(group.count)) {
        positions[first + walker] = group.arrive<Kind>(arcs, walker, end_step);
        previous[first + walker] = group.memories[walker].before;
      }
    });
  }
}

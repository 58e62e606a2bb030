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
constexpr int LINK_BITS = 21;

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

// How a walker reads the arc that it proposed, and the row that it then stands on: here, from the graph as it is.
// With ROWS_MISS, `indptr` is too large for the cache.
template <class StepKind, bool ROWS_MISS> struct Plain {
  using Kind = StepKind;
  using Arc = i32;
  Arcs arcs;
  DEVICE const Arc* first() const { return arcs.indices; }
  DEVICE Arc to(i32 node) const { return node; }
  DEVICE i32 end(Arc arc) const { return arc; }
  DEVICE Span row(i32 node, Arc) const { return arcs.row(node); }

  // A lone lane fetches the row that a walker will stand on, some turns before it is read.
  DEVICE void look_ahead(const void** places, i64 walker, i64 count) const {
    constexpr i64 TURNS = 16;
    const i64 coming = walker + TURNS - (walker + TURNS < count ? 0 : count);
    if (ROWS_MISS && ONE_LANE && coming < count) prefetch(arcs.indptr + *(const Arc*)places[coming]);
  }
};

// From arcs that each hold their end's row too, so that a step is one read.
struct Linked {
  using Kind = Simple;
  using Arc = u64;
  static constexpr u64 MASK = (1ULL << LINK_BITS) - 1;
  Arcs arcs;
  const Arc* links;
  DEVICE const Arc* first() const { return links; }
  DEVICE Arc to(i32 node) const {
    return (arcs.row(node).begin << LINK_BITS | arcs.row(node).size()) << LINK_BITS | node;
  }
  DEVICE i32 end(Arc arc) const { return arc & MASK; }
  DEVICE Span row(i32, Arc arc) const {
    const i64 begin = arc >> 2 * LINK_BITS;
    return {begin, begin + i64(arc >> LINK_BITS & MASK)};
  }
  DEVICE void look_ahead(const void**, i64, i64) const {}
};

// Nodes and arcs must number under 2^LINK_BITS.
KERNEL(link_arcs, const i64* indptr, const i32* indices, i64 n_arcs, u64* links) {
  const Linked reader{{indptr, indices}, links};
  for (i64 task : team.tasks())
    for (i64 arc : team.range(team.share(task, n_arcs))) links[arc] = reader.to(indices[arc]);
}

// Apart from the steps, so that the host vectorises it.
OUTLINED void draw(const Stream* __restrict__ streams, i64 count, i64 step, u64* __restrict__ draws) {
  for (i64 walker : Team::range(count)) draws[walker] = streams[walker].bits(step);
}

struct Walkers {
  i32* tile;
  const void** places;  // where to read each walker's proposal
  u64* starts;          // room for an arc to where it starts
  Stream* streams;
  u64* draws;
  Memory* memories;
  i64 count;

  DEVICE explicit Walkers(Arena& arena)
      : tile(arena.take<i32>(WALKERS * TILE_PITCH)), places(arena.take<const void*>(WALKERS)),
        starts(arena.take<u64>(WALKERS)), streams(arena.take<Stream>(WALKERS)), draws(arena.take<u64>(WALKERS)),
        memories(arena.take<Memory>(WALKERS)), count(0) {}

  template <class Reader> DEVICE void start(const Reader& reader, i64 walker, i32 node) const {
    places[walker] = starts + walker;
    *(typename Reader::Arc*)(starts + walker) = reader.to(node);
  }

  template <class Reader> DEVICE typename Reader::Arc proposal(i64 walker) const {
    return *(const typename Reader::Arc*)places[walker];
  }

  template <class Reader>
  DEVICE i32 arrive(const Reader& reader, typename Reader::Arc arc, i64 walker, i64 step) const {
    return Reader::Kind::arrive(reader.arcs, reader.end(arc), memories[walker], streams[walker], step);
  }

  template <class Reader> DEVICE void take_step(const Reader& reader, i64 step, i32* column) const {
    draw(streams, count, step, draws);
    for (i64 walker : Team::range(count)) {
      reader.look_ahead(places, walker, count);
      const auto arc = proposal<Reader>(walker);
      const Span row = reader.row(column[walker * TILE_PITCH] = arrive(reader, arc, walker, step), arc);
      const i64 choices = Reader::Kind::choices(row.size(), memories[walker]);
      const auto* next = reader.first() + row.begin + multiply_high(draws[walker], choices);
      prefetch(next);
      if (row.size()) places[walker] = next;
    }
  }
};

// The lines that the tile will go to are fetched a few at each step. `rows` has one of `length` for each walker.
template <class Reader>
OUTLINED void fill_tile(const Walkers group, const Reader reader, i64 base, i64 steps, const i32* rows, i64 length) {
  for (i64 step = 0; step < steps; ++step) {
    group.take_step(reader, base + step, group.tile + step);
    for (i64 walker = step; ONE_LANE && walker < group.count; walker += TILE_STEPS) {
      prefetch(rows + walker * length + steps / 2);
      prefetch(rows + walker * length + steps - 1);
    }
  }
}

DEVICE void copy_rows(const i32* tile, i64 count, i64 steps, i32* rows, i64 length) {
  for (i64 walker : Team::by_squad({0, count})) {
    const i32* __restrict__ from = tile + walker * TILE_PITCH;
    i32* __restrict__ to = rows + walker * length;
    for (i64 step : Squad::range(steps)) to[step] = from[step];
  }
}

template <bool ROWS_MISS, class Use> DEVICE void with_kind(const Arcs& arcs, i64 kind, Use use) {
  if (kind == SIMPLE) use(Plain<Simple, ROWS_MISS>{arcs});
  else if (kind == NON_BACKTRACKING) use(Plain<NonBacktracking, ROWS_MISS>{arcs});
  else use(Plain<Metropolis, ROWS_MISS>{arcs});
}

// Takes steps [first_step, end_step) from `positions`, and updates them and `previous`, which starts
// as -1. Visit t is the position before step t, and `visits` has a row for each walker that starts at
// visit `burn_in`. A task's share is at most WALKERS. A simple walk may have `links`.
KERNEL(advance, const i64* indptr, const i32* indices, const u64* links, i64 rows_miss, i64 kind, i64 n_walkers,
       i64 chains, u64 seed, i64 first_replicate, i64 replicate_stride, i64 first_step, i64 end_step, i64 burn_in,
       i64 length, i32* positions, i32* previous, i32* visits) {
  SCRATCH(Walkers group(fast));
  const Arcs arcs{indptr, indices};

  for (i64 task : team.tasks()) {
    const i64 first = team.share(task, n_walkers).begin;
    if (!(group.count = team.share(task, n_walkers).size())) continue;
    const auto walk = [&](auto reader) {
      for (i64 walker : team.range(group.count)) {
        const i64 own = first + walker;
        group.start(reader, walker, positions[own]);
        group.memories[walker] = {previous[own], -1};
        group.streams[walker] = Stream(seed, first_replicate + own / chains * replicate_stride).part(own % chains);
      }
      for (i64 base = first_step; base < end_step; base += TILE_STEPS) {
        const i64 steps = smaller<i64>(TILE_STEPS, end_step - base), kept = smaller(steps, base + steps - burn_in);
        i32* rows = visits + first * length + larger<i64>(base - burn_in, 0);
        fill_tile(group, reader, base, steps, rows, length);
        team.sync();
        if (kept == TILE_STEPS) copy_rows(group.tile, group.count, TILE_STEPS, rows, length);
        else if (kept > 0) copy_rows(group.tile + steps - kept, group.count, kept, rows, length);
        team.sync();
      }
      for (i64 walker : team.range(group.count)) {
        positions[first + walker] = group.arrive(reader, group.proposal<decltype(reader)>(walker), walker, end_step);
        previous[first + walker] = group.memories[walker].before;
      }
    };
    if (links) walk(Linked{arcs, links});
    else if (ONE_LANE && rows_miss) with_kind<ONE_LANE>(arcs, kind, walk);
    else with_kind<false>(arcs, kind, walk);
  }
}

// The operations that every kernel is written against.
//
// A launch is a number of tasks, and a team of lanes works on one task at a time. A squad is a
// part of a team (a warp on the GPU) for work of about a row's size. The build puts one of the
// headers in targets/ before this one. docs/kernels.md has the rules.
//
// Every collective (sync, sum, min, max, any, scan, count, broadcast, compact) is also a barrier:
// all lanes of the team or squad must reach it, and it orders their reads and writes.
#pragma once

// Lets a named primitive choose an algorithm per target. Not for kernel bodies.
constexpr bool ONE_LANE = WARP == 1;

template <class T> DEVICE T smaller(T a, T b) { return b < a ? b : a; }
template <class T> DEVICE T larger(T a, T b) { return a < b ? b : a; }
DEVICE i64 divide_up(i64 total, i64 part) { return (total + part - 1) / part; }

template <class To, class From> DEVICE To bit_cast(From value) {
  static_assert(sizeof(To) == sizeof(From), "bit_cast keeps the width");
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}
DEVICE f64 infinity() { return bit_cast<f64>(0x7ff0000000000000ULL); }

// The segment of a ragged array that holds `item`.
DEVICE i64 segment_of(const i64* offsets, i64 n_segments, i64 item) {
  i64 low = 0, high = n_segments;
  while (high - low > 1) {
    const i64 middle = (low + high) / 2;
    (offsets[middle] <= item ? low : high) = middle;
  }
  return low;
}

struct Span {
  i64 begin, end;
  DEVICE i64 size() const { return end - begin; }
};
DEVICE Span segment(const i64* offsets, i64 index) { return {offsets[index], offsets[index + 1]}; }

struct Range {
  i64 at, stop;
  int step;
  DEVICE Range begin() const { return *this; }
  DEVICE Range end() const { return *this; }
  DEVICE bool operator!=(const Range&) const { return at < stop; }
  DEVICE void operator++() { at += step; }
  DEVICE i64 operator*() const { return at; }
};

template <class T> struct Scan {
  T before;  // over the lanes before this one
  T total;
};

// What teams and squads have in common, in terms of their lane, size, reduce, scan and count.
template <class Lanes> struct Group {
  DEVICE static Range range(i64 begin, i64 end) { return {begin + Lanes::lane(), end, Lanes::size()}; }
  DEVICE static Range range(i64 end) { return range(0, end); }
  DEVICE static Range range(Span span) { return range(span.begin, span.end); }
  DEVICE static bool leader() { return Lanes::lane() == 0; }

  template <class T> DEVICE static T sum(T value, int site = HERE) {
    return Lanes::reduce(value, [](T a, T b) { return a + b; }, site);
  }
  template <class T> DEVICE static T min(T value, int site = HERE) {
    return Lanes::reduce(value, [](T a, T b) { return smaller(a, b); }, site);
  }
  template <class T> DEVICE static T max(T value, int site = HERE) {
    return Lanes::reduce(value, [](T a, T b) { return larger(a, b); }, site);
  }
  DEVICE static bool any(bool vote, int site = HERE) { return Lanes::count(vote, site).total > 0; }

  // Calls emit(i, position) for each i < n with keep(i), positions rising with i. Returns the count.
  template <class Keep, class Emit> DEVICE static i64 compact(i64 n, Keep keep, Emit emit, int site = HERE) {
    i64 kept = 0;
    ROLLED for (i64 base = 0; base < n; base += Lanes::size()) {
      const i64 i = base + Lanes::lane();
      const bool wanted = i < n && keep(i);
      const Scan<int> place = Lanes::count(wanted, site);
      if (wanted) emit(i, kept + place.before);
      kept += place.total;
    }
    Lanes::sync(site);
    return kept;
  }

  // Calls emit(i, sum of value(j) for j < i) for each i < n. Returns the sum of all.
  template <class T, class Value, class Emit>
  DEVICE static T prefix_sums(i64 n, Value value, Emit emit, int site = HERE) {
    T carried = 0;
    ROLLED for (i64 base = 0; base < n; base += Lanes::size()) {
      const i64 i = base + Lanes::lane();
      const Scan<T> sums = Lanes::scan(i < n ? T(value(i)) : T(0), site);
      if (i < n) emit(i, carried + sums.before);
      carried += sums.total;
    }
    Lanes::sync(site);
    return carried;
  }

  template <class T> DEVICE static void fill(T* values, i64 n, T value, int site = HERE) {
    ROLLED for (i64 i : range(n)) values[i] = value;
    Lanes::sync(site);
  }

  // Atomics on memory that only this team touches: plain updates when it has one lane.
  template <class T> DEVICE static T add(T* at, T value) {
    if (!ONE_LANE) return atomic_add(at, value);
    const T before = *at;
    *at = before + value;
    return before;
  }
  template <class T> DEVICE static void lower_to(T* at, T value) {
    if (ONE_LANE) *at = smaller(*at, value);
    else atomic_min(at, value);
  }
  template <class T> DEVICE static void raise_to(T* at, T value) {
    if (ONE_LANE) *at = larger(*at, value);
    else atomic_max(at, value);
  }
  template <class T> DEVICE static T set_bits(T* at, T bits) {
    if (!ONE_LANE) return atomic_or(at, bits);
    const T before = *at;
    *at = before | bits;
    return before;
  }
};

struct Squad : Group<Squad> {
  DEVICE static int lane() { return target::lane() % WARP; }
  DEVICE static int size() { return WARP; }
  DEVICE static void sync(int site = HERE) { target::sync_warp(site); }

  template <class T> DEVICE static T broadcast(T value, int source = 0, int site = HERE) {
    sync(site);
    return target::shuffle(value, source, site);
  }
  template <class T, class Combine> DEVICE static T reduce(T value, Combine combine, int site = HERE) {
    sync(site);
    for (int gap = WARP / 2; gap > 0; gap /= 2)
      value = combine(value, target::shuffle(value, lane() ^ gap, site));
    return value;
  }
  template <class T> DEVICE static Scan<T> scan(T value, int site = HERE) {
    sync(site);
    for (int gap = 1; gap < WARP; gap *= 2) {
      const T earlier = target::shuffle(value, larger(lane() - gap, 0), site);
      if (lane() >= gap) value += earlier;
    }
    const T previous = target::shuffle(value, larger(lane() - 1, 0), site);
    return {leader() ? T(0) : previous, target::shuffle(value, WARP - 1, site)};
  }
  DEVICE static Scan<int> count(bool vote, int site = HERE) {
    sync(site);
    const u32 votes = target::ballot(vote, site);
    return {popcount(votes & ((1u << lane()) - 1)), popcount(votes)};
  }
};

// Hands out pieces of a team's scratch. They start with arbitrary contents.
struct Arena {
  char* start;
  i64 capacity;
  int n_squads;  // of the team that will use the pieces, which is not the team that measures them
  i64 used = 0, pieces = 0;

  template <class T> DEVICE T* take(i64 count) {
    char* piece = start + used;
    const i64 bytes = count * i64(sizeof(T));
    used += divide_up(bytes, SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT;
    used += target::guard_piece(piece, bytes, start + capacity);
    ++pieces;
    return (T*)piece;
  }
  // Takes `count` for each squad, and returns those of `squad`: by default, the caller's.
  template <class T> DEVICE T* take_per_squad(i64 count, int squad = target::lane() / WARP) {
    return take<T>(n_squads * count) + squad * count;
  }
};

// A kernel's first statement, if it has scratch: declarations that take pieces from the arenas `fast` and `slow`.
// The launcher learns the sizes by calling the host build with no tasks, which ends here. So the declarations
// may read scalar arguments and test pointers for null, but touch no memory.
#define SCRATCH(...)                                            \
  Arena fast = team.fast_arena(), slow = team.slow_arena();     \
  __VA_ARGS__;                                                  \
  if (team.is_measuring()) return team.report_needs(fast, slow)

struct Team : Group<Team> {
  Launch launch;
  Team() = default;
  DEVICE explicit Team(const Launch& given) : launch(given) {}

  DEVICE static int lane() { return target::lane(); }
  DEVICE static int size() { return target::size(); }
  DEVICE static void sync(int site = HERE) { target::sync_team(site); }

  struct Tasks {
    const Launch& launch;
    i64 task;
    DEVICE Tasks begin() const { return *this; }
    DEVICE Tasks end() const { return *this; }
    DEVICE bool operator!=(const Tasks&) const { return task < launch.n_tasks; }
    DEVICE i64 operator*() const { return task; }
    DEVICE void operator++() {
      sync();  // the next task reuses the scratch
      task = target::task_after(launch, task);
    }
  };
  DEVICE Tasks tasks() const { return {launch, target::first_task(launch)}; }

  // The task's even share of n items.
  DEVICE Span share(i64 task, i64 n) const {
    const i64 each = divide_up(n, launch.n_tasks);
    return {smaller(task * each, n), smaller((task + 1) * each, n)};
  }

  // Deals items to the team's squads: for (i64 row : team.by_squad(rows)) { ... Squad::range ... }
  DEVICE static Range by_squad(Span items) { return {items.begin + squad_index(), items.end, n_squads()}; }
  DEVICE static int squad_index() { return lane() / WARP; }
  DEVICE static int n_squads() { return size() / WARP; }

  // For SCRATCH. Fast scratch is shared memory when its pieces fit there; all the rest is global memory.
  DEVICE Arena fast_arena() const {
    char* start = launch.spilled_bytes ? own_memory() + launch.scratch_bytes : target::shared_memory();
    return {start, launch.fast_bytes, arena_squads()};
  }
  DEVICE Arena slow_arena() const { return {own_memory(), launch.scratch_bytes, arena_squads()}; }
  DEVICE bool is_measuring() const { return ONE_LANE && launch.n_tasks == 0; }
  DEVICE void report_needs(const Arena& fast, const Arena& slow) const {
    *(Needs*)launch.next_task = {fast.used, fast.pieces, slow.used, slow.pieces};
  }

  template <class T> DEVICE static T broadcast(T value, int source = 0, int site = HERE) {
    if (ONE_LANE) return value;
    return *publish(value, lane() == source, 0, site);
  }
  template <class T, class Combine> DEVICE static T reduce(T value, Combine combine, int site = HERE) {
    if (ONE_LANE) return value;
    const T* partial = publish(Squad::reduce(value, combine, site), Squad::leader(), squad_index(), site);
    T result = partial[0];
    ROLLED for (int squad = 1; squad < n_squads(); ++squad) result = combine(result, partial[squad]);
    return result;
  }
  template <class T> DEVICE static Scan<T> scan(T value, int site = HERE) {
    return join_squads(Squad::scan(value, site), site);
  }
  DEVICE static Scan<int> count(bool vote, int site = HERE) {
    return join_squads(Squad::count(vote, site), site);
  }

 private:
  DEVICE int arena_squads() const { return is_measuring() ? launch.team_size / GPU_WARP : n_squads(); }
  DEVICE char* own_memory() const {
    return launch.scratch + target::team_index() * (launch.scratch_bytes + launch.spilled_bytes);
  }
  // The first barrier waits for the readers of the previous collective.
  template <class T> DEVICE static const T* publish(T value, bool writer, int slot, int site) {
    T* slots = target::warp_slots<T>();
    sync(site);
    if (writer) slots[slot] = value;
    sync(site);
    return slots;
  }
  template <class T> DEVICE static Scan<T> join_squads(Scan<T> own, int site) {
    if (ONE_LANE) return own;
    const T* totals = publish(own.total, Squad::leader(), squad_index(), site);
    T total = 0;
    ROLLED for (int squad = 0; squad < n_squads(); ++squad) {
      if (squad == squad_index()) own.before += total;
      total += totals[squad];
    }
    return {own.before, total};
  }
};
static_assert(sizeof(Team) == sizeof(Launch), "the launcher passes a Launch as the Team");

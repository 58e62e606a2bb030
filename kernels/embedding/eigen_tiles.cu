// The part of block Lanczos that touches every row. eigen_projected.cu has the rest.
//
// Each slot has `n_panels` panels of its own in `basis`: float64 if `wide`, else float32. A task is a tile.
// Its inner products go to `crosses[tile][panel]`.
//
// A panel ends with zero rows. `pack_rows` copies the adjacency lists in sorted order and with sorted numbers,
// and pads each with the first zero row to whole chunks. The copy is 16-bit if the slot is `compact`.
#include "embedding/slots.h"
#include "embedding/symmetric.h"

constexpr i64 STRIP = 256;
constexpr i64 CACHED_ROWS = 1 << 15;  // the host prefetches the whole of a source panel up to this size
constexpr i64 UNCACHED_ROWS = 1 << 18;  // and each row of one beyond this size

template <class Real> struct Panels {
  Real* start;
  i64 stride;
  DEVICE Real* operator[](i64 panel) const { return start + panel * stride; }
};

struct Task {
  i64 number, slot_number;
  Slot slot;
  Span rows;
  DEVICE Span member_rows() const { return {smaller(rows.begin, slot.size), smaller(rows.end, slot.size)}; }
};

// Calls visit(task, panels) for each tile.
template <class Visit>
DEVICE void visit_tiles(const Team& team, const i64* slots, const i64* tiles, u8* basis, i64 n_panels, bool wide,
                        Visit visit) {
  u8* aligned = basis + (-u64(basis) & (SCRATCH_ALIGNMENT - 1));  // so that no row straddles cache lines
  for (i64 number : team.tasks()) {
    const Tile tile = ((const Tile*)tiles)[number];
    const Task task = {number, tile.slot, ((const Slot*)slots)[tile.slot], tile.rows};
    const i64 before = task.slot.rows.begin * n_panels * PANEL, stride = task.slot.rows.size() * PANEL;
    if (wide)
      visit(task, Panels<f64>{(f64*)aligned + before, stride});
    else
      visit(task, Panels<f32>{(f32*)aligned + before, stride});
  }
}

// The inner products of panels 0 to `target` with panel `target`.
template <class Real> OUTLINED void measure(Panels<Real> panels, Span rows, i64 target, f64* crosses) {
  Team::sync();
  for (i64 panel : Team::by_squad({0, target + 1}))
    cross(panels[panel], panels[target], rows, crosses + panel * BLOCK);
}

// The long rows come first.
template <bool EARLY, class Real, class Index>
OUTLINED void multiply_rows(const i64* chunk_offsets, Span rows, const Index* packed, const Real* source, Real* target,
                            void* scratch) {
  Real* partial = (Real*)scratch;
  for (; rows.size() > 0 && segment(chunk_offsets, rows.begin).size() > LONG_ROW; ++rows.begin) {
    const Span chunks = segment(chunk_offsets, rows.begin);
    const i64 each = divide_up(chunks.size(), Team::n_squads()), begin = chunks.begin + Team::squad_index() * each;
    const Span own = {begin, smaller(begin + each, chunks.end)};
    sum_rows<EARLY>(source, packed, own).store_total(partial, Team::squad_index());
    Team::sync();
    for (i64 column : Team::range(PANEL)) {
      f64 total = 0;
      for (int squad = 0; squad < Team::n_squads(); ++squad) total += partial[squad * PANEL + column];
      target[rows.begin * PANEL + column] = total;
    }
    Team::sync();
  }
  for (i64 row : Team::by_squad(rows))
    sum_rows<EARLY>(source, packed, segment(chunk_offsets, row)).store_total(target, row);
  Team::sync();
}

DEVICE bool is_zero(const f64* block) {
  for (int entry = 0; entry < BLOCK; ++entry)
    if (block[entry] != 0) return false;
  return true;
}

// Strip by strip through scratch, because the outputs may be among the inputs.
template <class Real>
OUTLINED void mix_rows(Panels<Real> panels, Span rows, i64 n_inputs, Span outputs, const f64* weights, i64 n_panels,
                       void* scratch) {
  for (i64 begin = rows.begin; begin < rows.end; begin += STRIP) {
    const i64 n_rows = smaller(STRIP, rows.end - begin);
    for (i64 output = 0; output < outputs.size(); ++output) {
      Real* sums = (Real*)scratch + output * STRIP * PANEL;
      for (i64 i : Team::range(n_rows * PANEL)) sums[i] = 0;
      for (i64 input = 0; input < n_inputs; ++input) {
        const f64* block = weights + (output * n_panels + input) * BLOCK;
        if (is_zero(block)) continue;
        add_product(panels[input] + begin * PANEL, [&](int i, int j) { return block[i * PANEL + j]; }, n_rows, sums);
      }
    }
    Team::sync();
    for (i64 output = 0; output < outputs.size(); ++output) {
      const Real* sums = (Real*)scratch + output * STRIP * PANEL;
      Real* panel = panels[outputs.begin + output];
      for (i64 i : Team::range(n_rows * PANEL)) panel[begin * PANEL + i] = sums[i];
    }
  }
  Team::sync();
}

DEVICE f64* take_strips(Arena& fast, i64 n_outputs) { return fast.take<f64>(n_outputs * STRIP * PANEL); }

// One slot's rows in the subgraph, and their sorted order.
struct Lists {
  const i64* indptr;
  const i32 *indices, *members, *ranks;
  DEVICE Span arcs(i64 row) const { return segment(indptr, members[row]); }
};

template <class Index>
OUTLINED void copy_rows(Lists lists, const i64* chunk_offsets, Span rows, u32 zero_row, Index* packed) {
  constexpr i64 OFFSETS_AHEAD = 24, ROWS_AHEAD = 8, ARCS_AHEAD = 128;
  for (i64 row : Team::by_squad(rows)) {
    prefetch(lists.indptr + lists.members[smaller(row + OFFSETS_AHEAD, rows.end - 1)]);
    const Span arcs = lists.arcs(row), coming = lists.arcs(smaller(row + ROWS_AHEAD, rows.end - 1));
    prefetch_all(lists.indices + coming.begin, smaller(coming.size(), ARCS_AHEAD) + 15);
    if (arcs.size() == 0) continue;
    const Span chunks = segment(chunk_offsets, row);
    for (i64 i : Squad::range(CHUNK)) packed[(chunks.end - 1) * CHUNK + i] = SPACING * zero_row;
    Squad::sync();
    for (i64 i : Squad::range(arcs.size()))
      packed[chunks.begin * CHUNK + i] = SPACING * u32(lists.ranks[lists.indices[arcs.begin + i]]);
  }
}

// Fills `packed`, and the panels' zero rows.
KERNEL(pack_rows, const i64* slots, const i64* tiles, u8* basis, i64 n_panels, i64 wide, const i64* indptr,
       const i32* indices, const i32* members, const i32* ranks, const i64* chunk_offsets, u8* packed) {
  visit_tiles(team, slots, tiles, basis, n_panels, wide, [&](const Task& task, auto panels) {
    const Slot& slot = task.slot;
    for (i64 panel = 0; panel < n_panels && task.number == slot.tiles.begin; ++panel)
      for (i64 i : Team::range(slot.size * PANEL, panels.stride)) panels[panel][i] = 0;
    const Lists lists = {indptr + slot.first_member, indices, members + slot.rows.begin, ranks + slot.rows.begin};
    const auto copy_to = [&](auto* to) {
      copy_rows(lists, chunk_offsets + slot.rows.begin, task.member_rows(), slot.size, to);
    };
    slot.compact ? copy_to((u16*)(packed + slot.first_byte)) : copy_to((u32*)(packed + slot.first_byte));
  });
}

// Fills `count` panels from `target` on with start vectors. With `crosses`, measures the first against those before.
KERNEL(draw, const i64* slots, const i64* tiles, u8* basis, i64 n_panels, i64 wide, const i32* members,
       const u32* keys, u64 seed, i64 first_column, i64 target, i64 count, f64* crosses) {
  visit_tiles(team, slots, tiles, basis, n_panels, wide, [&](const Task& task, auto panels) {
    for (i64 column = 0; column < count * PANEL; ++column)
      for (i64 row : Team::range(task.member_rows())) {
        const u32 key = keys[task.slot.first_member + members[task.slot.rows.begin + row]];
        panels[target + column / PANEL][row * PANEL + column % PANEL] = start_entry(seed, first_column + column, key);
      }
    if (crosses) measure(panels, task.rows, target, crosses + task.number * n_panels * BLOCK);
  });
}

// Makes each slot's next Product, and measures it.
KERNEL(multiply, const i64* slots, const i64* tiles, u8* basis, i64 n_panels, i64 wide, const i64* progress, i64 width,
       i64 kept_panels, const i64* chunk_offsets, const u8* packed, const f64* projected, f64* crosses) {
  SCRATCH(f64* partial = fast.take_per_squad<f64>(PANEL, 0));
  i64 cached_slot = -1;
  visit_tiles(team, slots, tiles, basis, n_panels, wide, [&](const Task& task, auto panels) {
    const Progress& now = ((const Progress*)progress)[task.slot_number];
    if (now.status != RUNNING || now.passes) return;
    const Product product(now.target, width, kept_panels);
    auto *source = panels[product.source], *target = panels[now.target];
    const i64 start = task.rows.begin * PANEL;
    if (task.slot_number != cached_slot && task.slot.size <= CACHED_ROWS) prefetch_all(source, task.slot.size * PANEL);
    cached_slot = task.slot_number;
    prefetch_all(target + start, task.rows.size() * PANEL);
    const i64* offsets = chunk_offsets + task.slot.rows.begin;
    const u8* lists = packed + task.slot.first_byte;
    const Span rows = task.member_rows();
    if (task.slot.compact)
      multiply_rows<false>(offsets, rows, (const u16*)lists, source, target, partial);
    else if (ONE_LANE && task.slot.size > UNCACHED_ROWS &&
             offsets[rows.end] + ROWS_EARLY / CHUNK <= offsets[task.slot.size])
      multiply_rows<ONE_LANE>(offsets, rows, (const u32*)lists, source, target, partial);
    else
      multiply_rows<false>(offsets, rows, (const u32*)lists, source, target, partial);
    const Blocks<const f64> projection = {projected + task.slot_number * n_panels * n_panels * BLOCK, n_panels};
    for (i64 panel = product.known; panel < product.source; ++panel) {
      const auto weight = [&](int i, int j) { return -projection(product.source * PANEL + j, panel * PANEL + i); };
      add_product(panels[panel] + start, weight, task.rows.size(), target + start);
    }
    measure(panels, task.rows, now.target, crosses + task.number * n_panels * BLOCK);
  });
}

// Sums each fold of a running slot's inner products into its first tile's. A null `progress` means every slot.
KERNEL(fold_crosses, const i64* slots, const i64* tiles, const i64* progress, i64 n_panels, f64* crosses) {
  for (i64 tile : team.tasks()) {
    const i64 slot = ((const Tile*)tiles)[tile].slot, stride = n_panels * BLOCK;
    const Span all = ((const Slot*)slots)[slot].tiles;
    if ((tile - all.begin) % FOLD || (progress && ((const Progress*)progress)[slot].status != RUNNING)) continue;
    const i64 measured = progress ? (((const Progress*)progress)[slot].target + 1) * BLOCK : stride;
    for (i64 other = tile + 1; other < smaller(tile + FOLD, all.end); ++other)
      for (i64 entry : team.range(measured)) crosses[tile * stride + entry] += crosses[other * stride + entry];
  }
}

// Applies this round's pass, and measures the result if it needs another. At a restart, the Ritz vectors
// and the newest block take the place of the basis.
KERNEL(mix, const i64* slots, const i64* tiles, u8* basis, i64 n_panels, i64 wide, const i64* progress, i64 width,
       i64 kept_panels, const f64* pass_weights, const f64* ritz_weights, f64* crosses) {
  SCRATCH(f64* strips = take_strips(fast, kept_panels));
  visit_tiles(team, slots, tiles, basis, n_panels, wide, [&](const Task& task, auto panels) {
    const Progress& now = ((const Progress*)progress)[task.slot_number];
    if (!now.mixed) return;
    const i64 first_weight = task.slot_number * n_panels * BLOCK;
    mix_rows(panels, task.rows, now.mixed, {now.mixed - 1, now.mixed}, pass_weights + first_weight, n_panels, strips);
    if (now.passes) measure(panels, task.rows, now.target, crosses + task.number * n_panels * BLOCK);
    if (!now.restarts_now) return;
    const f64* weights = ritz_weights + kept_panels * first_weight;
    mix_rows(panels, task.rows, now.inputs, {0, kept_panels}, weights, n_panels, strips);
    for (i64 panel = 0; panel < width; ++panel)
      for (i64 i : Team::range(task.rows.begin * PANEL, task.rows.end * PANEL))
        panels[kept_panels + panel][i] = panels[now.inputs + panel][i];
  });
}

// The first `n_outputs` panels become the Ritz vectors.
KERNEL(rotate, const i64* slots, const i64* tiles, u8* basis, i64 n_panels, i64 wide, const i64* progress,
       i64 kept_panels, const f64* ritz_weights, i64 n_outputs) {
  SCRATCH(f64* strips = take_strips(fast, n_outputs));
  visit_tiles(team, slots, tiles, basis, n_panels, wide, [&](const Task& task, auto panels) {
    mix_rows(panels, task.rows, ((const Progress*)progress)[task.slot_number].inputs, {0, n_outputs},
             ritz_weights + task.slot_number * kept_panels * n_panels * BLOCK, n_panels, strips);
  });
}

// Answers with the first d columns. `vectors` is (d, n_members).
KERNEL(collect, const i64* slots, const i64* tiles, u8* basis, i64 n_panels, i64 wide, const i32* ranks,
       i64 kept_panels, const f64* ritz_values, i64 d, i64 n_members, f64* eigenvalues, f64* vectors) {
  visit_tiles(team, slots, tiles, basis, n_panels, wide, [&](const Task& task, auto panels) {
    const Slot& slot = task.slot;
    for (i64 column : Team::range(task.number == slot.tiles.begin ? d : 0))
      eigenvalues[slot.subgraph * d + column] = ritz_values[task.slot_number * kept_panels * PANEL + column];
    for (i64 member : Team::range(task.member_rows())) {
      const i64 row = ranks[slot.rows.begin + member];
      for (i64 column = 0; column < d; ++column)
        vectors[column * n_members + slot.first_member + member] = panels[column / PANEL][row * PANEL + column % PANEL];
    }
  });
}

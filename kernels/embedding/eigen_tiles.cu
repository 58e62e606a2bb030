// The part of block Lanczos that touches every row. eigen_projected.cu has the rest.
//
// Each subgraph has a slot, with `n_panels` panels of its own in `basis`: float64 if `wide`, else
// float32. A task is a tile: some rows of one subgraph, cut by that subgraph's degrees alone.
// Inner products are written per tile, to `crosses[tile][panel]`, and summed later in tile order.
//
// A panel ends with zero rows. `pack_rows` copies the adjacency lists in the order in which a product
// reads them, and pads each with the first zero row to whole chunks. The copy is 16-bit if `compact`.
#include "embedding/panels.h"
#include "embedding/symmetric.h"

constexpr i64 STRIP = 256, LENGTH_CLASSES = 128;
constexpr i64 LONG_ROW = 2048 / CHUNK;  // a whole team sums a row of more chunks
constexpr i64 CACHED_ROWS = 1 << 15;    // the host prefetches the whole of a source panel up to this size

// A row of the table that `cut_tiles` in gpucp/embedding/basis.py makes.
struct Tile {
  i64 slot;
  i64 first_member, size;  // of the subgraph
  Span slot_rows;          // the rows of each of its panels, counted over the slots
  Span rows;               // within the subgraph; both ends are even, so the last row may be a zero row
  i64 first_chunk;

  DEVICE Span members() const { return {rows.begin, smaller(rows.end, size)}; }
};

// A tile's rows in packed order.
struct Turn {
  i32 row, end;  // of its chunks, within the tile
};
DEVICE Span chunks_of(const Turn* turns, i64 turn) { return {turn ? turns[turn - 1].end : 0, turns[turn].end}; }

template <class Real> struct Panels {
  Real* start;
  i64 stride;
  DEVICE Real* operator[](i64 panel) const { return start + panel * stride; }
};

// Calls visit(task, tile, panels) for the tiles of the active slots. A null `active` means all.
template <class Visit>
DEVICE void visit_tiles(const Team& team, const i64* tiles, const u8* active, u8* basis, i64 n_panels, bool wide,
                        Visit visit) {
  u8* aligned = basis + (-u64(basis) & (SCRATCH_ALIGNMENT - 1));  // so that no row straddles cache lines
  for (i64 task : team.tasks()) {
    const Tile tile = ((const Tile*)tiles)[task];
    if (active && !active[tile.slot]) continue;
    const i64 before = tile.slot_rows.begin * n_panels * PANEL, stride = tile.slot_rows.size() * PANEL;
    if (wide)
      visit(task, tile, Panels<f64>{(f64*)aligned + before, stride});
    else
      visit(task, tile, Panels<f32>{(f32*)aligned + before, stride});
  }
}

// The inner products of panels 0 to `target` with panel `target`.
template <class Real> DEVICE void measure(Panels<Real> panels, Span rows, i64 target, f64* crosses) {
  Team::sync();
  for (i64 panel : Team::by_squad({0, target + 1}))
    cross(panels[panel], panels[target], rows, crosses + panel * BLOCK);
}

template <class Real, class Index>
DEVICE void multiply_rows(const Turn* turns, i64 n_turns, const Index* packed, const Real* source, Real* target,
                          void* scratch) {
  Real* partial = (Real*)scratch;
  for (i64 turn : Team::by_squad({0, n_turns})) {
    const Span chunks = chunks_of(turns, turn);
    if (chunks.size() <= LONG_ROW) sum_rows(source, packed, chunks).store_total(target, turns[turn].row);
  }
  for (i64 turn = 0; turn < n_turns; ++turn) {
    const i64 row = turns[turn].row;
    const Span chunks = chunks_of(turns, turn);
    if (chunks.size() <= LONG_ROW) break;
    const i64 each = divide_up(chunks.size(), Team::n_squads()), begin = chunks.begin + Team::squad_index() * each;
    sum_rows(source, packed, {begin, smaller(begin + each, chunks.end)}).store_total(partial, Team::squad_index());
    Team::sync();
    for (i64 column : Team::range(PANEL)) {
      f64 total = 0;
      for (int squad = 0; squad < Team::n_squads(); ++squad) total += partial[squad * PANEL + column];
      target[row * PANEL + column] = total;
    }
    Team::sync();
  }
  Team::sync();
}

DEVICE bool is_zero(const f64* block) {
  for (int entry = 0; entry < BLOCK; ++entry)
    if (block[entry] != 0) return false;
  return true;
}

// Strip by strip through scratch, because the outputs may be among the inputs.
template <class Real>
DEVICE void mix_rows(Panels<Real> panels, Span rows, i64 n_inputs, Span outputs, const f64* weights, i64 n_panels,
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
}

// Lists a tile's rows, the long ones first and then by falling length, so that one row's loop runs
// as long as the last one's and the host predicts its end. No sum depends on this order.
DEVICE void order_rows(const i64* indptr, Span rows, i32* places, Turn* turns) {
  const auto length = [&](i64 row) { return divide_up(segment(indptr, row).size(), CHUNK); };
  const auto place_of = [&](i64 row) {
    return places + (length(row) > LONG_ROW ? 0 : larger(LENGTH_CLASSES - 1 - length(row), 1LL));
  };
  Team::fill(places, LENGTH_CLASSES, 0);
  for (i64 row : Team::range(rows)) Team::add(place_of(row), 1);
  Team::sync();
  Team::prefix_sums<i32>(LENGTH_CLASSES, [&](i64 i) { return places[i]; }, [&](i64 i, i32 sum) { places[i] = sum; });
  for (i64 row : Team::range(rows)) turns[Team::add(place_of(row), 1)].row = row;
  Team::sync();
  Team::prefix_sums<i32>(
      rows.size(), [&](i64 turn) { return length(turns[turn].row); },
      [&](i64 turn, i32 before) { turns[turn].end = before + length(turns[turn].row); });
}

template <class Index>
DEVICE void copy_rows(const i64* indptr, const i32* indices, const Turn* turns, i64 n_turns, u32 zero_row,
                      Index* packed) {
  for (i64 turn : Team::by_squad({0, n_turns})) {
    const Span arcs = segment(indptr, turns[turn].row), chunks = chunks_of(turns, turn);
    if (arcs.size() == 0) continue;
    for (i64 i : Squad::range(CHUNK)) packed[(chunks.end - 1) * CHUNK + i] = SPACING * zero_row;
    Squad::sync();
    for (i64 i : Squad::range(arcs.size())) packed[chunks.begin * CHUNK + i] = SPACING * u32(indices[arcs.begin + i]);
  }
}

// Fills `turns` and `packed`, and the panels' zero rows.
KERNEL(pack_rows, const i64* tiles, u8* basis, i64 n_panels, i64 wide, const i64* indptr, const i32* indices,
       i32* turns, u8* packed, i64 compact) {
  SCRATCH(i32* places = fast.take<i32>(LENGTH_CLASSES));
  visit_tiles(team, tiles, nullptr, basis, n_panels, wide, [&](i64, const Tile& tile, auto panels) {
    for (i64 panel = 0; panel < n_panels && tile.rows.begin == 0; ++panel)
      for (i64 i : Team::range(tile.size * PANEL, panels.stride)) panels[panel][i] = 0;
    const i64* starts = indptr + tile.first_member;
    const Span rows = tile.members();
    if (rows.size() <= 0) return;
    Turn* own = (Turn*)turns + tile.slot_rows.begin + rows.begin;
    prefetch_all(indices + starts[rows.begin], starts[rows.end] - starts[rows.begin]);
    order_rows(starts, rows, places, own);
    if (compact)
      copy_rows(starts, indices, own, rows.size(), tile.size, (u16*)packed + tile.first_chunk * CHUNK);
    else
      copy_rows(starts, indices, own, rows.size(), tile.size, (u32*)packed + tile.first_chunk * CHUNK);
  });
}

// Fills a panel with the start vectors of 4 columns. With `crosses`, measures it against the panels before.
KERNEL(draw, const i64* tiles, u8* basis, i64 n_panels, i64 wide, const u32* keys, u64 seed, i64 first_column,
       i64 target, f64* crosses) {
  visit_tiles(team, tiles, nullptr, basis, n_panels, wide, [&](i64 task, const Tile& tile, auto panels) {
    for (i64 column = 0; column < PANEL; ++column)
      for (i64 row : Team::range(tile.members()))
        panels[target][row * PANEL + column] = start_entry(seed, first_column + column, keys[tile.first_member + row]);
    if (crosses) measure(panels, tile.rows, target, crosses + task * n_panels * BLOCK);
  });
}

// Panel `target` = the adjacency matrix times panel `source`, less its parts along the panels from
// `known` up to `source`. By symmetry, those were found when these panels were multiplied.
KERNEL(multiply, const i64* tiles, u8* basis, i64 n_panels, i64 wide, const u8* active, const i32* turns,
       const u8* packed, i64 compact, const f64* projected, i64 known, i64 source, i64 target, f64* crosses) {
  SCRATCH(f64* partial = fast.take_per_squad<f64>(PANEL, 0));
  i64 cached_slot = -1;
  visit_tiles(team, tiles, active, basis, n_panels, wide, [&](i64 task, const Tile& tile, auto panels) {
    if (tile.slot != cached_slot && tile.size <= CACHED_ROWS) prefetch_all(panels[source], tile.size * PANEL);
    cached_slot = tile.slot;
    prefetch_all(panels[target] + tile.rows.begin * PANEL, tile.rows.size() * PANEL);
    const auto multiply_by = [&](auto* indices) {
      multiply_rows((const Turn*)turns + tile.slot_rows.begin + tile.rows.begin, tile.members().size(),
                    indices + tile.first_chunk * CHUNK, panels[source], panels[target], partial);
    };
    compact ? multiply_by((const u16*)packed) : multiply_by((const u32*)packed);
    const Blocks<const f64> projection = {projected + tile.slot * n_panels * n_panels * BLOCK, n_panels};
    const i64 start = tile.rows.begin * PANEL;
    for (i64 panel = known; panel < source; ++panel) {
      const auto weight = [&](int i, int j) { return -projection(source * PANEL + j, panel * PANEL + i); };
      add_product(panels[panel] + start, weight, tile.rows.size(), panels[target] + start);
    }
    measure(panels, tile.rows, target, crosses + task * n_panels * BLOCK);
  });
}

// `n_outputs` panels from `target` on = the slot's first `inputs` panels times its weights.
// Slots that are `measured` also get inner products.
KERNEL(mix, const i64* tiles, u8* basis, i64 n_panels, i64 wide, const u8* active, const i64* inputs,
       const f64* weights, i64 kept_panels, i64 target, i64 n_outputs, const u8* measured, f64* crosses) {
  SCRATCH(f64* scratch = fast.take<f64>(n_outputs * STRIP * PANEL));
  visit_tiles(team, tiles, active, basis, n_panels, wide, [&](i64 task, const Tile& tile, auto panels) {
    mix_rows(panels, tile.rows, inputs[tile.slot], {target, target + n_outputs},
             weights + tile.slot * kept_panels * n_panels * BLOCK, n_panels, scratch);
    if (measured && measured[tile.slot]) measure(panels, tile.rows, target, crosses + task * n_panels * BLOCK);
  });
}

KERNEL(copy_panel, const i64* tiles, u8* basis, i64 n_panels, i64 wide, const u8* active, i64 source, i64 target) {
  visit_tiles(team, tiles, active, basis, n_panels, wide, [&](i64, const Tile& tile, auto panels) {
    for (i64 i : Team::range(tile.rows.begin * PANEL, tile.rows.end * PANEL)) panels[target][i] = panels[source][i];
  });
}

// `vectors` is (d, n_members).
KERNEL(collect, const i64* tiles, u8* basis, i64 n_panels, i64 wide, i64 d, i64 n_members, f64* vectors) {
  visit_tiles(team, tiles, nullptr, basis, n_panels, wide, [&](i64, const Tile& tile, auto panels) {
    for (i64 column = 0; column < d; ++column) {
      const auto* entries = panels[column / PANEL] + column % PANEL;
      f64* vector = vectors + column * n_members + tile.first_member;
      for (i64 row : Team::range(tile.members())) vector[row] = entries[row * PANEL];
    }
  });
}

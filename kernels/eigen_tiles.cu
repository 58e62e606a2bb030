// The part of block Lanczos that touches every row. eigen_projected.cu has the rest.
//
// Each subgraph has a slot, with `n_panels` panels of its own in `basis`: float64 if `wide`, else
// float32. A task is a tile: some rows of one subgraph, cut by that subgraph's degrees alone.
// Inner products are written per tile, to `crosses[tile][panel]`, and summed later in tile order.
#include "panels.h"
#include "symmetric.h"

constexpr i64 STRIP = 128, LENGTH_CLASSES = 128;  // as in gpucp/eigen/basis.py
constexpr i64 LONG_ROW = 2048;  // a whole team sums a longer row
// The host prefetches the row this many turns ahead, and the whole of a source panel up to this size.
constexpr i64 TURNS_AHEAD = 6, CACHED_ROWS = 1 << 16;

// A row of the table that `cut_tiles` in gpucp/eigen/basis.py makes.
struct Tile {
  i64 slot;
  i64 first_member, size;  // of the subgraph
  i64 rows_before;         // of the earlier slots
  Span rows;               // within the subgraph
};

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
    const i64 before = tile.rows_before * n_panels * PANEL;
    if (wide)
      visit(task, tile, Panels<f64>{(f64*)aligned + before, tile.size * PANEL});
    else
      visit(task, tile, Panels<f32>{(f32*)aligned + before, tile.size * PANEL});
  }
}

// The inner products of panels `first` to `target` with panel `target`.
template <class Real> DEVICE void measure(Panels<Real> panels, Span rows, i64 first, i64 target, f64* crosses) {
  Team::sync();
  for (i64 panel : Team::by_squad({first, target + 1}))
    cross(panels[panel], panels[target], rows, crosses + panel * BLOCK);
}

template <class Real>
DEVICE void multiply_rows(const i64* indptr, const i32* indices, const i32* order, Span rows, const Real* source,
                          Real* target, void* scratch) {
  Real* partial = (Real*)scratch;
  for (i64 turn : Team::by_squad(rows)) {
    const i64 row = order[turn], coming = order[smaller(turn + TURNS_AHEAD, rows.end - 1)];
    const Span arcs = segment(indptr, row);
    if (arcs.size() <= LONG_ROW) sum_rows(source, indices, arcs, indptr[coming] - arcs.begin).store_total(target, row);
  }
  for (i64 turn = rows.begin; turn < rows.end; ++turn) {
    const i64 row = order[turn];
    const Span arcs = segment(indptr, row);
    if (arcs.size() <= LONG_ROW) break;
    const i64 each = divide_up(arcs.size(), Team::n_squads()), begin = arcs.begin + Team::squad_index() * each;
    sum_rows(source, indices, {begin, smaller(begin + each, arcs.end)}, 0).store_total(partial, Team::squad_index());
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

// Strip by strip through scratch, because the outputs may be among the inputs.
template <class Real>
DEVICE void mix_rows(Panels<Real> panels, Span rows, Span inputs, Span outputs, const f64* weights, i64 n_panels,
                     void* scratch) {
  for (i64 begin = rows.begin; begin < rows.end; begin += STRIP) {
    const i64 n_rows = smaller(STRIP, rows.end - begin);
    for (i64 output = 0; output < outputs.size(); ++output) {
      Real* sums = (Real*)scratch + output * STRIP * PANEL;
      for (i64 row : team_rows({0, n_rows})) Part<Real>{}.store(sums, row);
      for (i64 input = inputs.begin; input < inputs.end; ++input) {
        const f64* block = weights + (output * n_panels + input) * BLOCK;
        add_product(panels[input] + begin * PANEL, [&](int i, int j) { return block[i * PANEL + j]; }, n_rows, sums);
      }
    }
    Team::sync();
    for (i64 output = 0; output < outputs.size(); ++output) {
      const Real* sums = (Real*)scratch + output * STRIP * PANEL;
      Real* panel = panels[outputs.begin + output];
      for (i64 row : team_rows({0, n_rows})) Part<Real>::load(sums, row).store(panel, begin + row);
    }
  }
}

// Lists each tile's rows, the long ones first and then by falling length, so that one row's loop runs
// as long as the last one's and the host predicts its end. No sum depends on this order.
KERNEL(order_rows, const i64* tiles, const i64* indptr, i32* order) {
  i32* places = team.fast_scratch().take<i32>(LENGTH_CLASSES);
  for (i64 task : team.tasks()) {
    const Tile tile = ((const Tile*)tiles)[task];
    const auto place_of = [&](i64 row) {
      const i64 length = segment(indptr + tile.first_member, row).size();
      return places + (length > LONG_ROW ? 0 : larger(LENGTH_CLASSES - 1 - length / 4, 1LL));
    };
    team.fill(places, LENGTH_CLASSES, 0);
    for (i64 row : team.range(tile.rows)) team.add(place_of(row), 1);
    team.sync();
    team.prefix_sums<i32>(LENGTH_CLASSES, [&](i64 i) { return places[i]; }, [&](i64 i, i32 sum) { places[i] = sum; });
    for (i64 row : team.range(tile.rows)) order[tile.rows_before + tile.rows.begin + team.add(place_of(row), 1)] = row;
  }
}

// Fills a panel with the start vectors of 8 columns.
KERNEL(draw, const i64* tiles, u8* basis, i64 n_panels, i64 wide, const u32* keys, u64 seed, i64 first_column,
       i64 target, f64* crosses) {
  visit_tiles(team, tiles, nullptr, basis, n_panels, wide, [&](i64 task, const Tile& tile, auto panels) {
    for (i64 column = 0; column < PANEL; ++column)
      for (i64 row : Team::range(tile.rows))
        panels[target][row * PANEL + column] = start_entry(seed, first_column + column, keys[tile.first_member + row]);
    measure(panels, tile.rows, 0, target, crosses + task * n_panels * BLOCK);
  });
}

// Panel `target` = the adjacency matrix times panel `source`, less its parts along the panels from
// `known` up to `source`. By symmetry, those were found when these panels were multiplied.
KERNEL(multiply, const i64* tiles, u8* basis, i64 n_panels, i64 wide, const u8* active, const i64* indptr,
       const i32* indices, const i32* order, const f64* projected, i64 known, i64 source, i64 target, i64 first,
       f64* crosses) {
  f64* partial = team.fast_scratch().take<f64>(Team::n_squads() * PANEL);
  i64 cached_slot = -1;
  visit_tiles(team, tiles, active, basis, n_panels, wide, [&](i64 task, const Tile& tile, auto panels) {
    if (tile.slot != cached_slot && tile.size <= CACHED_ROWS) prefetch_all(panels[source], tile.size * PANEL);
    cached_slot = tile.slot;
    prefetch_all(indptr + tile.first_member + tile.rows.begin, tile.rows.size());
    prefetch_all(panels[target] + tile.rows.begin * PANEL, tile.rows.size() * PANEL);
    multiply_rows(indptr + tile.first_member, indices, order + tile.rows_before, tile.rows, panels[source],
                  panels[target], partial);
    const Blocks<const f64> projection = {projected + tile.slot * n_panels * n_panels * BLOCK, n_panels};
    const i64 start = tile.rows.begin * PANEL;
    for (i64 panel = known; panel < source; ++panel) {
      const auto weight = [&](int i, int j) { return -projection(source * PANEL + j, panel * PANEL + i); };
      add_product(panels[panel] + start, weight, tile.rows.size(), panels[target] + start);
    }
    measure(panels, tile.rows, first, target, crosses + task * n_panels * BLOCK);
  });
}

// `n_outputs` panels from `target` on = the slot's `inputs` (a span of panels) times its weights.
// Slots that are `measured` also get inner products from panel `first` on.
KERNEL(mix, const i64* tiles, u8* basis, i64 n_panels, i64 wide, const u8* active, const i64* inputs,
       const f64* weights, i64 kept_panels, i64 target, i64 n_outputs, const u8* measured, i64 first, f64* crosses) {
  f64* scratch = team.fast_scratch().take<f64>(n_outputs * STRIP * PANEL);
  visit_tiles(team, tiles, active, basis, n_panels, wide, [&](i64 task, const Tile& tile, auto panels) {
    mix_rows(panels, tile.rows, segment(inputs, 2 * tile.slot), {target, target + n_outputs},
             weights + tile.slot * kept_panels * n_panels * BLOCK, n_panels, scratch);
    if (measured && measured[tile.slot]) measure(panels, tile.rows, first, target, crosses + task * n_panels * BLOCK);
  });
}

// A `mirrored` copy negates the odd rows.
KERNEL(copy_panel, const i64* tiles, u8* basis, i64 n_panels, i64 wide, const u8* active, i64 source, i64 target,
       i64 mirrored) {
  visit_tiles(team, tiles, active, basis, n_panels, wide, [&](i64, const Tile& tile, auto panels) {
    for (i64 i : Team::range(tile.rows.begin * PANEL, tile.rows.end * PANEL))
      panels[target][i] = mirrored && i / PANEL % 2 ? -panels[source][i] : panels[source][i];
  });
}

// `vectors` is (d, n_members).
KERNEL(collect, const i64* tiles, u8* basis, i64 n_panels, i64 wide, i64 source, i64 d, i64 n_members, f64* vectors) {
  visit_tiles(team, tiles, nullptr, basis, n_panels, wide, [&](i64, const Tile& tile, auto panels) {
    for (i64 column = 0; column < d; ++column) {
      const auto* entries = panels[source + column / PANEL] + column % PANEL;
      f64* vector = vectors + column * n_members + tile.first_member;
      for (i64 row : Team::range(tile.rows)) vector[row] = entries[row * PANEL];
    }
  });
}

// The order of a slot's rows, and its tiles.
//
// Rows are sorted by falling length. The rows that a product reads most then share the cache, and one
// row's loop runs as long as the last one's, so the host predicts its end. The order and the cuts
// depend on the subgraph alone, and so do all later sums.
#include "embedding/slots.h"
#include "primitives/radix.h"

// Falls as the length rises, and tells all lengths apart up to LONG_ROW.
DEVICE u32 length_class(i64 chunks) {
  return RADIX_BINS - 1 - (chunks <= LONG_ROW ? chunks : LONG_ROW + smaller(chunks / LONG_ROW, LONG_ROW - 1));
}
static_assert(2 * LONG_ROW <= RADIX_BINS);

// The first even row at which the cost of those before reaches `cost`. A chunk costs its length.
DEVICE i64 cut_at(const i64* chunk_offsets, i64 size, i64 row_cost, i64 cost) {
  i64 low = 0, high = size;
  while (low < high) {
    const i64 middle = (low + high) / 2;
    if (chunk_offsets[middle] * CHUNK + middle * row_cost < cost) low = middle + 1;
    else high = middle;
  }
  return low + low % 2;
}

// `members` lists each slot's members in sorted order, and `ranks` gives the place of each.
KERNEL(sort_rows, const i64* slots, const i64* indptr, i64 row_cost, i32* members, i32* ranks, i64* chunk_offsets,
       i64* tiles) {
  SCRATCH(i64* bins = take_radix_bins(fast));
  for (i64 task : team.tasks()) {
    const Slot slot = ((const Slot*)slots)[task];
    i32 *own = members + slot.rows.begin, *own_ranks = ranks + slot.rows.begin;
    i64* offsets = chunk_offsets + slot.rows.begin;
    const i64* starts = indptr + slot.first_member;
    const auto chunks = [&](i64 member) { return divide_up(segment(starts, member).size(), CHUNK); };
    radix_pass(
        slot.size, [&](i64 member) { return length_class(chunks(member)); },
        [&](i64 member, i64 rank) { own[rank] = member, own_ranks[member] = rank, offsets[rank] = chunks(member); },
        bins);
    const i64 n_chunks = team.prefix_sums<i64>(
        slot.size, [&](i64 row) { return offsets[row]; },
        [&](i64 row, i64 before) { offsets[row] = before; });
    team.fill(offsets + slot.size, 1, n_chunks);

    const i64 each = divide_up(n_chunks * CHUNK + slot.size * row_cost, slot.tiles.size());
    const auto cut = [&](i64 tile) { return cut_at(offsets, slot.size, row_cost, tile * each); };
    for (i64 tile : team.range(slot.tiles.size()))
      ((Tile*)tiles)[slot.tiles.begin + tile] = {task, {cut(tile), cut(tile + 1)}};
  }
}

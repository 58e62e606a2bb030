// The subgraphs induced on many node sets, as one CSR matrix with a row for each member.
//
// A team marks a set's members in a bitmap, and a squad filters one member's row through it. A
// kept neighbour's local index is the number of members below it: the rank of its word's first
// member plus a popcount. Tasks share the flat list of members, so a large set is spread over
// teams and small sets share one.
//
// Counting leaves a mark, one bit, for each test that it makes, so listing reads only the kept neighbours.
#include "primitives/bitmap.h"

// A row this many times longer than the set is searched for each member instead of being read.
constexpr i64 SEARCH_RATIO = 16;
constexpr int SEARCHES = 8;  // by one lane at a time, for one byte of marks
constexpr i64 ARCS_AHEAD = 256;

struct MemberSet {
  Bitmap bitmap;
  i32* first_ranks;  // valid only for words that hold a member
  const i32* nodes = nullptr;
  i64 size = 0;

  DEVICE MemberSet(Arena& arena, i64 n_nodes)
      : bitmap(arena, n_nodes), first_ranks(arena.take<i32>(bitmap.n_words)) {}

  DEVICE bool opens_word(i64 rank) const { return rank == 0 || nodes[rank - 1] / 64 != nodes[rank] / 64; }

  // Touches only the words of the old and the new members, so a small set is cheap in a large graph.
  DEVICE void load(const i32* members, i64 count) {
    if (members == nodes) return;
    Team::sync();
    for (i64 rank : Team::range(size))
      if (opens_word(rank)) bitmap.words[nodes[rank] / 64] = 0;
    Team::sync();
    nodes = members, size = count;
    for (i64 rank : Team::range(size)) {
      bitmap.insert(nodes[rank]);
      if (opens_word(rank)) first_ranks[nodes[rank] / 64] = rank;
    }
    Team::sync();
  }

  DEVICE i32 rank(u32 node) const {
    return first_ranks[node / 64] + popcount(bitmap.words[node / 64] & ((1ULL << node % 64) - 1));
  }
};

struct Row {
  const i32* nodes;
  i64 size;

  DEVICE bool is_searched(const MemberSet& set) const { return size > SEARCH_RATIO * set.size; }

  // Bit k says whether the row holds member `first + k`. The searches run in step, so their loads overlap.
  DEVICE u32 search(const MemberSet& set, i64 first) const {
    i32 wanted[SEARCHES];
    u32 places[SEARCHES] = {}, found = 0;
    for (int k = 0; k < SEARCHES; ++k) wanted[k] = first + k < set.size ? set.nodes[first + k] : -1;
    for (u32 left = size; left > 1; left -= left / 2)
      for (int k = 0; k < SEARCHES; ++k) places[k] += left / 2 & -u32(nodes[places[k] + left / 2] <= wanted[k]);
    for (int k = 0; k < SEARCHES; ++k) found |= u32(nodes[places[k]] == wanted[k]) << k;
    return found;
  }
};

// Calls visit(member, row) on a squad for each member of the team's tasks, with its set loaded.
template <class Visit>
DEVICE void visit_rows(const Team& team, const i64* indptr, const i32* indices, MemberSet& set, const i64* offsets,
                       const i32* members, i64 n_sets, Visit visit) {
  set.bitmap.clear();
  for (i64 task : team.tasks()) {
    for (Span left = team.share(task, offsets[n_sets]); left.size() > 0;) {
      const Span whole = segment(offsets, segment_of(offsets, n_sets, left.begin));
      const Span part = {left.begin, smaller(left.end, whole.end)};
      set.load(members + whole.begin, whole.size());
      for (i64 member : team.by_squad(part)) {
        // The rows are scattered over the graph, so the host asks for their offsets and starts early.
        prefetch(indptr + members[smaller(member + 8, whole.end - 1)]);
        const Span coming = segment(indptr, members[smaller(member + 3, whole.end - 1)]);
        for (i64 arc = 0; arc < smaller(coming.size() + 15, ARCS_AHEAD); arc += 16)
          prefetch(indices + coming.begin + arc);
        const Span arcs = segment(indptr, members[member]);
        visit(member, Row{indices + arcs.begin, arcs.size()});
      }
      left.begin = part.end;
    }
  }
}

// Bit i says whether the set holds nodes[i], for `count` <= 64 nodes. A squad collective.
DEVICE u64 mark_members(const i32* nodes, int count, const Bitmap bitmap) {
  constexpr int UNROLLED = 16;
  u64 marks = 0;
  int first = 0;
  for (; ONE_LANE && first + UNROLLED <= count; first += UNROLLED) {
    prefetch(nodes + first + ARCS_AHEAD);
    u64 part = 0;
    for (int i = UNROLLED - 1; i >= 0; --i) part = 2 * part + bitmap.has(nodes[first + i]);
    marks |= part << first;
  }
  for (; first < count; first += WARP) {
    const int i = first + Squad::lane();
    marks |= u64(target::ballot(i < count && bitmap.has(nodes[i]), HERE)) << first;
  }
  return marks;
}

// Calls emit(bit, number of set bits below it) for the set bits of a word, dealt over a squad.
template <class Emit> DEVICE void deal_bits(u64 word, Emit emit) {
  for (i64 place = 0; ONE_LANE && word; word &= word - 1) emit(lowest_bit(word), place++);
  for (i64 bit : Squad::range(ONE_LANE ? 0 : 64))
    if (word >> bit & 1) emit(bit, popcount(word & ((1ULL << bit) - 1)));
}

// Writes the ranks of a row's marked entries, up to `end`. A squad collective.
OUTLINED void list_marked(const u64* marks, const i32* nodes, const MemberSet set, i32* out, const i32* end) {
  for (; out < end; nodes += 64, ++marks) {
    for (int line = 0; line < 64; line += 16) prefetch(nodes + ARCS_AHEAD + line);
    deal_bits(*marks, [&](i64 bit, i64 place) { out[place] = set.rank(nodes[bit]); });
    out += popcount(*marks);
  }
}

// A member's marks start at word `mark_offsets[member]`: one for each entry of its row, or for each
// member of its set if the row is searched. `marks` may be null.
KERNEL(count_neighbors, const i64* indptr, const i32* indices, i64 n_nodes, const i64* offsets, const i32* members,
       i64 n_sets, const i64* mark_offsets, u64* marks, i64* degrees) {
  SCRATCH(MemberSet set(fast, n_nodes));
  visit_rows(team, indptr, indices, set, offsets, members, n_sets, [&](i64 member, Row row) {
    u64* own = marks ? marks + mark_offsets[member] : nullptr;
    int count = 0;
    if (row.is_searched(set)) {
      for (i64 i : Squad::range(divide_up(set.size, 64) * 8)) {
        const u32 found = i * SEARCHES < set.size ? row.search(set, i * SEARCHES) : 0;
        count += popcount(found);
        if (own) ((u8*)own)[i] = found;
      }
      count = Squad::sum(count);
    } else {
      for (i64 first = 0; first < row.size; first += 64) {
        const u64 found = mark_members(row.nodes + first, smaller(row.size - first, 64LL), set.bitmap);
        count += popcount(found);
        if (own && Squad::leader()) own[first / 64] = found;
      }
    }
    if (Squad::leader()) degrees[member] = count;
  });
}

KERNEL(list_neighbors, const i64* indptr, const i32* indices, i64 n_nodes, const i64* offsets, const i32* members,
       i64 n_sets, const i64* mark_offsets, const u64* marks, const i64* local_indptr, i32* local_indices) {
  SCRATCH(MemberSet set(fast, n_nodes));
  visit_rows(team, indptr, indices, set, offsets, members, n_sets, [&](i64 member, Row row) {
    const u64* own = marks + mark_offsets[member];
    const Span kept = segment(local_indptr, member);
    if (!row.is_searched(set))
      return list_marked(own, row.nodes, set, local_indices + kept.begin, local_indices + kept.end);
    for (i64 word = 0, at = kept.begin; at < kept.end; at += popcount(own[word++]))
      deal_bits(own[word], [&](i64 bit, i64 place) { local_indices[at + place] = 64 * word + bit; });
  });
}

// Skips NaN.
KERNEL(average_neighbors, const i64* indptr, const i32* indices, const i64* offsets, i64 n_sets, const f64* values,
       i64 width, f64* means) {
  for (i64 task : team.tasks()) {
    const Span members = team.share(task, offsets[n_sets]);
    i64 owner = segment_of(offsets, n_sets, members.begin);
    for (i64 member : team.by_squad(members)) {
      while (offsets[owner + 1] <= member) ++owner;
      for (i64 column = 0; column < width; ++column) {
        f64 total = 0;
        int count = 0;
        for (i64 arc : Squad::range(segment(indptr, member))) {
          const i64 neighbor = offsets[owner] + indices[arc];
          const f64 value = values[neighbor * width + column];
          const bool used = value == value;
          total += bit_cast<f64>(bit_cast<i64>(value) & -i64(used));  // no branch to mispredict
          count += used;
        }
        total = Squad::sum(total);
        count = Squad::sum(count);
        if (Squad::leader()) means[member * width + column] = total / count;  // 0 / 0 is NaN
      }
    }
  }
}

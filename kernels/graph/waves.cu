// Waves in which every neighbour is nominated, and the listing of any search's members.
// search.h has the method and the layout of `found`.
#include "graph/search.h"
#include "primitives/prefetch.h"

constexpr i64 ARCS_AHEAD = 4096;

// Reads the row as several streams: a GPU gets loads in flight, and a CPU does not update one word twice running.
template <class Visit> DEVICE void for_neighbours(const i32* row, i64 size, Visit visit) {
  constexpr int STREAMS = ONE_LANE ? 8 : 4;
  const i64 each = size / STREAMS;
  for (i64 i : Squad::range(each)) {
    i32 nodes[STREAMS];
    for (int k = 0; k < STREAMS; ++k) nodes[k] = row[i + k * each];
    for (i32 node : nodes) visit(node);
  }
  for (i64 i : Squad::range(STREAMS * each, size)) visit(row[i]);
}

KERNEL(search, const i64* indptr, const i32* indices, i64 n_nodes, const i64* seed_offsets, const i32* seeds,
       i64 first_wave, i64 last_wave, i64 parts, i64 queue_size, i64 n_planes, u64* found, u64* frontier_masks,
       u64* early_masks) {
  SCRATCH(const SearchScratch scratch(fast, slow, n_nodes, queue_size));
  auto nominate = [=](i64, i32 node, bool into_last, auto visit) {
    const Span row = segment(indptr, node);
    prefetch_all(indices + row.begin, smaller(row.size(), ARCS_AHEAD));
    // Two loops, so that the last wave's has no branch.
    if (into_last) for_neighbours(indices + row.begin, row.size(), [&](i32 other) { visit(other, true); });
    else for_neighbours(indices + row.begin, row.size(), [&](i32 other) { visit(other, false); });
  };
  const Search search = {seed_offsets, seeds, first_wave, last_wave, parts, n_planes, found, frontier_masks,
                         early_masks};
  search_waves(team, search, scratch, nominate);
}

struct Mask {
  u64 words[MASK_WORDS];
  DEVICE Mask operator|(Mask other) const {
    for (int k = 0; k < MASK_WORDS; ++k) other.words[k] |= words[k];
    return other;
  }
};

// The searches that reach a node. A squad collective.
OUTLINED Mask join_masks(const i32* row, i64 size, const Mask* masks) {
  Mask even{}, odd{};
  for (i64 i : Squad::range(size / 2)) even = even | masks[row[2 * i]], odd = odd | masks[row[2 * i + 1]];
  if (size % 2) even = even | masks[row[size - 1]];
  return Squad::reduce(even | odd, [](Mask a, Mask b) { return a | b; });
}

// Swaps bit j of rows[i].words[k] with bit i of rows[j].words[k], by exchanging ever smaller blocks.
DEVICE void transpose_bits(Mask* rows) {
  u64 low_halves = 0xffffffffULL;
  for (int half = 32; half; half /= 2, low_halves ^= low_halves << half) {
    Squad::sync();
    for (i64 pair : Squad::range(32)) {
      const i64 i = pair + (pair & -half);
      Mask upper = rows[i], lower = rows[i + half];
      for (int k = 0; k < MASK_WORDS; ++k) {
        const u64 differing = (upper.words[k] >> half ^ lower.words[k]) & low_halves;
        upper.words[k] ^= differing << half, lower.words[k] ^= differing;
      }
      rows[i] = upper, rows[i + half] = lower;
    }
  }
  Squad::sync();
}

// Adds the last wave to the members of each search of an undirected graph. A squad takes a word's 64 nodes.
KERNEL(pull_last_wave, const i64* indptr, const i32* indices, i64 n_nodes, i64 n_searches, i64 n_planes,
       const u64* frontier_masks, const u64* early_masks, u64* found) {
  SCRATCH(Mask* reached = fast.take_per_squad<Mask>(64));
  const i64 n_words = divide_up(n_nodes, 64);
  for (i64 task : team.tasks())
    for (i64 word : team.by_squad(team.share(task, n_words))) {
      for (i64 node = 64 * word; node < 64 * (word + 1); ++node) {
        const Span row = node < n_nodes ? segment(indptr, node) : Span{};
        Mask mask = join_masks(indices + row.begin, row.size(), (const Mask*)frontier_masks);
        for (int k = 0; k < MASK_WORDS && row.size(); ++k) mask.words[k] &= ~early_masks[node * MASK_WORDS + k];
        if (Squad::leader()) reached[node % 64] = mask;
      }
      transpose_bits(reached);
      for (i64 search : Squad::range(n_searches))
        found[search * (1 + n_planes) * n_words + word] |= reached[search % 64].words[search / 64];
      Squad::sync();
    }
}

// A task's share of its sample's words.
DEVICE Span words_of(i64 part, i64 parts, i64 n_words) {
  return {part * n_words / parts, (part + 1) * n_words / parts};
}

KERNEL(count_members, const u64* found, i64 n_words, i64 n_planes, i64 parts, i64* counts) {
  for (i64 task : team.tasks()) {
    const u64* members = found + task / parts * (1 + n_planes) * n_words;
    i64 count = 0;
    for (i64 word : team.range(words_of(task % parts, parts, n_words))) count += popcount(members[word]);
    count = team.sum(count);
    if (team.leader()) counts[task] = count;
  }
}

KERNEL(list_members, const u64* found, i64 n_words, i64 n_planes, i64 parts, i64 last_wave, const i64* offsets,
       i32* nodes, i32* waves) {
  for (i64 task : team.tasks()) {
    const Span words = words_of(task % parts, parts, n_words), listed = segment(offsets, task);
    const u64* members = found + task / parts * (1 + n_planes) * n_words;
    store_bits(members + words.begin, words.size(), i32(words.begin * 64), listed.size(), nodes + listed.begin);
    team.fill(waves + listed.begin, listed.size(), i32(last_wave));
    for (i64 plane = 0; plane < n_planes; ++plane) {
      const u64* marked = members + (1 + plane) * n_words + words.begin;
      const u64* all = members + words.begin;
      team.prefix_sums<i64>(
          words.size(), [&](i64 word) { return popcount(all[word]); },
          [&](i64 word, i64 before) {
            for (u64 left = marked[word]; left; left &= left - 1)
              waves[listed.begin + before + popcount(all[word] & (left - 1) & ~left)] -= 1 << plane;
          });
    }
  }
}

// Wave 1 of a single seed is its row.
KERNEL(copy_rows, const i64* indptr, const i32* indices, const i32* roots, const i64* offsets, i64 n_roots,
       i32* nodes) {
  for (i64 task : team.tasks()) {
    const Span items = team.share(task, offsets[n_roots]);
    for (i64 root = segment_of(offsets, n_roots, items.begin); root < n_roots && offsets[root] < items.end; ++root) {
      const i64 shift = indptr[roots[root]] - offsets[root];
      for (i64 item : team.range(larger(offsets[root], items.begin), smaller(offsets[root + 1], items.end)))
        nodes[item] = indices[item + shift];
    }
  }
}

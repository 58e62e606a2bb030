// Breadth-first waves of many seed sets, each searched by a team with its own bitmap of seen nodes.
//
// Waves before the last go through a queue. The last, which is most of the work, is only marked.
// When seed sets are too few to fill the device, `parts` teams repeat the early waves and share the last.
//
// Searches that between them would read the graph many times over leave their last wave to `pull_last_wave`,
// which reads it once for up to SHARERS of them.
//
// A search leaves 1 + n_planes bitmaps: its members, then the bits of (last_wave - wave) of each.
// Listing them gives the nodes in rising order, whatever order they were found in.
#pragma once
#include "primitives/bitmap.h"

constexpr int MASK_WORDS = 4, SHARERS = 64 * MASK_WORDS;

struct Search {
  const i64* seed_offsets;
  const i32* seeds;
  i64 first_wave, last_wave, parts, n_planes;
  u64* found;  // starts as zeros
  // Null, or for each node a bit for each search: whether it is in the wave before the last, and whether it is early.
  u64 *frontier_masks, *early_masks;
};

struct SearchScratch {
  Bitmap seen;
  i32 *n_queued, *queue;
  DEVICE SearchScratch(Arena& fast, Arena& slow, i64 n_nodes, i64 queue_size)
      : seen(fast, n_nodes), n_queued(fast.take<i32>(1)), queue(slow.take<i32>(queue_size)) {}
};

DEVICE void set_global_bit(u64* words, u32 node) { atomic_or(&words[node / 64], 1ULL << (node % 64)); }

// expand(sample, node, into_last, visit) is a squad collective. It calls visit(other, into_last) for each
// node that `node` nominates.
template <class Expand>
DEVICE void search_waves(const Team& team, const Search search, const SearchScratch scratch, Expand expand) {
  const Bitmap seen = scratch.seen;
  i32 *n_queued = scratch.n_queued, *queue = scratch.queue;
  auto visit = [&](i32 node, bool into_last) {
    if (seen.insert(node) && !into_last) queue[team.add(n_queued, 1)] = node;
  };
  auto wave_after = [&](Span wave) {
    team.sync();
    const Span next = {wave.end, *n_queued};
    team.sync();
    return next;
  };

  for (i64 task : team.tasks()) {
    const i64 sample = task / search.parts;
    const u32 parts = search.parts, part = task % parts;
    u64* members = search.found + sample * (1 + search.n_planes) * seen.n_words;

    if (team.leader()) *n_queued = 0;
    seen.clear();
    for (i64 i : team.range(segment(search.seed_offsets, sample))) visit(search.seeds[i], false);
    Span frontier = wave_after({0, 0});
    i64 n_early = 0;  // queued nodes of waves before first_wave
    for (i64 wave = 0; wave < search.last_wave && frontier.size(); ++wave) {
      if (wave < search.first_wave) n_early = frontier.end;
      for (i64 plane = 0; plane < search.n_planes && wave >= search.first_wave && part == 0; ++plane)
        if ((search.last_wave - wave) >> plane & 1)
          for (i64 i : team.range(frontier)) set_global_bit(members + (1 + plane) * seen.n_words, queue[i]);

      const bool into_last = wave + 1 == search.last_wave;
      if (into_last && search.frontier_masks) {
        for (i64 i : team.range(frontier)) set_global_bit(search.frontier_masks + i64(queue[i]) * MASK_WORDS, sample);
        for (i64 i : team.range(n_early)) set_global_bit(search.early_masks + i64(queue[i]) * MASK_WORDS, sample);
        break;
      }
      for (i64 i : team.by_squad(frontier))  // parts go by node, because the queue's order differs between teams
        if (!into_last || u32(queue[i]) % parts == part) expand(sample, queue[i], into_last, visit);
      frontier = wave_after(frontier);
    }

    for (i64 i : team.range(n_early)) seen.erase(queue[i]);
    team.sync();
    for (i64 word : team.range(seen.n_words)) {
      if (parts == 1) members[word] = seen.words[word];
      else if (seen.words[word]) atomic_or(&members[word], seen.words[word]);
    }
  }
}

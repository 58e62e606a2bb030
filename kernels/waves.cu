// Breadth-first waves of many seed sets, each searched by a team with its own bitmap of seen nodes.
//
// Waves before the last go through a queue. The last, which is most of the work, is only marked.
// When seed sets are too few to fill the device, `parts` teams repeat the early waves and share the last.
//
// A search leaves 1 + n_planes bitmaps: its members, then the bits of (last_wave - wave) of each.
// Listing them gives the nodes in rising order, whatever order they were found in.
#include "bitmap.h"
#include "ranking.h"

// Reads the row as four streams: a GPU gets loads in flight, and a CPU does not update one word twice running.
template <class Visit> DEVICE void for_neighbours(const SparseRow& row, Visit visit) {
  const i64 quarter = row.size / 4;
  for (i64 i : Squad::range(quarter)) {
    const i32* at = row.indices + i;
    const i32 nodes[] = {at[0], at[quarter], at[2 * quarter], at[3 * quarter]};
    for (i32 node : nodes) visit(node);
  }
  for (i64 i : Squad::range(4 * quarter, row.size)) visit(row.indices[i]);
}

DEVICE void set_global_bit(u64* words, u32 node) { atomic_or(&words[node / 64], 1ULL << (node % 64)); }

// `referrals` is 0 for all neighbours. `found` starts as zeros.
KERNEL(search, const i64* indptr, const i32* indices, const f64* weights, i64 n_nodes, const i64* seed_offsets,
       const i32* seeds, i64 first_wave, i64 last_wave, i64 referrals, u64 seed, i64 first_replicate, i64 parts,
       i64 queue_size, i64 n_planes, u64* found) {
  Arena fast = team.fast_scratch();
  const Bitmap seen(fast, n_nodes);
  i32* n_queued = fast.take<i32>(1);
  RankingScratch* ranking = referrals ? fast.take<RankingScratch>(team.n_squads()) + team.squad_index() : nullptr;
  i32* queue = team.scratch().take<i32>(queue_size);

  for (i64 task : team.tasks()) {
    const i64 sample = task / parts;
    const u32 part = task % parts;
    const Stream stream(seed, first_replicate + sample);
    u64* members = found + sample * (1 + n_planes) * seen.n_words;
    auto enqueue = [&](i32 node) {
      if (seen.insert(node)) queue[team.add(n_queued, 1)] = node;
    };
    auto mark = [&](i32 node) { seen.insert(node); };
    auto expand = [&](i32 node, bool into_last) {
      const SparseRow row(indptr, indices, weights, node);
      if (!referrals) return into_last ? for_neighbours(row, mark) : for_neighbours(row, enqueue);
      for_referrals(row, referrals, stream.part(node), *ranking, [&](i64 entry, i64) {
        into_last ? mark(row.neighbour(entry)) : enqueue(row.neighbour(entry));
      });
    };
    auto wave_after = [&](Span wave) {
      team.sync();
      const Span next = {wave.end, *n_queued};
      team.sync();
      return next;
    };

    if (team.leader()) *n_queued = 0;
    seen.clear();
    for (i64 i : team.range(segment(seed_offsets, sample))) enqueue(seeds[i]);
    Span frontier = wave_after({0, 0});
    i64 n_early = 0;  // queued nodes of waves before first_wave
    for (i64 wave = 0; wave < last_wave && frontier.size(); ++wave) {
      if (wave < first_wave) n_early = frontier.end;
      for (i64 plane = 0; plane < n_planes && wave >= first_wave && part == 0; ++plane)
        if ((last_wave - wave) >> plane & 1)
          for (i64 i : team.range(frontier)) set_global_bit(members + (1 + plane) * seen.n_words, queue[i]);

      const bool into_last = wave + 1 == last_wave;
      for (i64 i : team.by_squad(frontier))  // parts go by node, because the queue's order differs between teams
        if (!into_last || u32(queue[i]) % u32(parts) == part) expand(queue[i], into_last);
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
    list_bits(
        words.size(), [&](i64 word) { return members[words.begin + word]; },
        [&](i32 bit, i64 place) { nodes[listed.begin + place] = words.begin * 64 + bit; });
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

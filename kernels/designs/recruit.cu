// Respondent-driven surveys: seeds, then coupons to neighbours who have not been asked, first come first served.
//
// A survey is sequential, so the leader recruits. The cache misses are in choosing a neighbour, and a recruiter's
// draw t depends only on (seed, replicate, its place in the survey, t). So the team fetches the first draws of a
// stretch of the queue beforehand. A draw that meets someone already asked is repeated, which is uniform among
// the others and takes no time in a hub's row. After MOST_MISSES the rest are listed and shuffled instead.
#include "primitives/bitmap.h"
#include "primitives/random.h"

constexpr int STRETCH = 64, DRAWS_AHEAD = 4, MOST_MISSES = 8;
enum Purpose { SEEDING, CHOOSING, ACCEPTING };

struct Survey {
  Bitmap asked;
  i32 *nodes, *recruiters, *waves;
  i64 count, size;
  Stream accepting;
  f64 acceptance;

  // There must be room for one more. Writing it either way saves a branch that no CPU can predict.
  DEVICE void enrol(i32 node, i64 recruiter, i32 wave, bool joins) {
    nodes[count] = node;
    recruiters[count] = i32(recruiter);
    waves[count] = wave;
    count += joins;
  }
  // Whether that spent a coupon. Whoever refuses is not asked again.
  DEVICE bool offer(i32 node, i64 recruiter, i32 wave) {
    const bool is_new = asked.insert(node);
    enrol(node, recruiter, wave, is_new & (acceptance >= 1 || accepting.uniform(node) < acceptance));
    return is_new;
  }
};

struct Recruiter {
  const i32* row;
  u64 first_draw;
  i64 degree;
  // The first draws: where they are in the row, and then whom they meet.
  i32 ahead[DRAWS_AHEAD];

  DEVICE i64 arc(Stream stream, i64 draw) const { return stream.below(first_draw + draw, degree); }
};

DEVICE void hand_out(Survey& survey, const Recruiter& recruiter, i64 place, i64 coupons, i64 n_ahead, Stream stream,
                     i32* eligible) {
  const i32 wave = survey.waves[place] + 1;
  i64 draw = 0, spent = 0;
  for (; draw < n_ahead && survey.count < survey.size; ++draw) spent += survey.offer(recruiter.ahead[draw], place, wave);
  for (; spent < coupons && survey.count < survey.size && draw - spent < MOST_MISSES; ++draw)
    spent += survey.offer(recruiter.row[recruiter.arc(stream, draw)], place, wave);
  if (spent == coupons || survey.count == survey.size) return;
  i64 left = 0;
  for (i64 i = 0; i < recruiter.degree; ++i) {
    eligible[left] = recruiter.row[i];
    left += !survey.asked.has(recruiter.row[i]);
  }
  for (; spent < coupons && left && survey.count < survey.size; ++spent) {
    i32& chosen = eligible[stream.below(recruiter.first_draw + draw++, left)];
    survey.offer(chosen, place, wave);
    chosen = eligible[--left];
  }
}

// Candidate i is drawn as a seed in proportion to shares[i + 1] - shares[i], which is positive. The outputs have
// `size` places for each replicate, in the order of recruitment. A recruiter is a place, and -1 for a seed.
KERNEL(recruit, const i64* indptr, const i32* indices, i64 n_nodes, i64 max_degree, const i32* candidates,
       const i64* shares, i64 n_candidates, i64 n_seeds, i64 size, i64 coupons, f64 acceptance, u64 seed,
       i64 first_replicate, i32* nodes, i32* recruiters, i32* waves, i64* counts) {
  SCRATCH(const Bitmap asked(fast, n_nodes); Recruiter* queue = fast.take<Recruiter>(STRETCH);
          i32* eligible = slow.take<i32>(max_degree));
  const i64 n_ahead = smaller<i64>(coupons, DRAWS_AHEAD), total = shares[n_candidates];
  for (i64 replicate : team.tasks()) {
    const Stream stream(seed, first_replicate + replicate), choosing = stream.part(CHOOSING);
    const i64 first = replicate * size;
    Survey survey = {asked, nodes + first, recruiters + first, waves + first, 0, size, stream.part(ACCEPTING),
                     acceptance};
    asked.clear();
    for (i64 draw = 0; team.leader() && survey.count < n_seeds; ++draw) {
      const i64 point = stream.part(SEEDING).below(draw, total);
      const i32 node = candidates[total == n_candidates ? point : segment_of(shares, n_candidates, point)];
      survey.enrol(node, -1, 0, asked.insert(node));
    }
    for (i64 head = 0, count; (count = team.broadcast(survey.count)) > head && count < size;) {
      // No more recruiters than can be needed if all their coupons come back.
      const i64 n = smaller(smaller<i64>(count - head, STRETCH), divide_up(size - count, coupons));
      for (i64 i : team.range(n)) prefetch(indptr + survey.nodes[head + i]);
      for (i64 i : team.range(n)) {
        const Span row = segment(indptr, survey.nodes[head + i]);
        queue[i] = {indices + row.begin, u64(head + i) << 32, row.size(), {}};
        for (i64 draw = 0; draw < n_ahead; ++draw)
          prefetch(queue[i].row + (queue[i].ahead[draw] = i32(queue[i].arc(choosing, draw))));
      }
      for (i64 i : team.range(n))
        for (i64 draw = 0; draw < n_ahead && queue[i].degree; ++draw)
          queue[i].ahead[draw] = queue[i].row[queue[i].ahead[draw]];
      team.sync();
      for (i64 i = 0; team.leader() && i < n; ++i)
        if (queue[i].degree) hand_out(survey, queue[i], head + i, coupons, n_ahead, choosing, eligible);
      head += n;
    }
    if (team.leader()) counts[replicate] = survey.count;
  }
}

// A stable merge sort for one team.
//
// In each pass every lane writes an equal stretch of the output, and finds where its stretch starts
// in the two runs by bisection along the merge path (Odeh, Green, Mwassi, Shmueli and Birk, 2012).
#pragma once
#include "primitives/team.h"

// Writes positions `wanted` of the merge of two neighbouring sorted runs.
template <class T> DEVICE void merge_stretch(const T* from, Span left, Span right, Span wanted, T* to) {
  const i64 skipped = wanted.begin - left.begin;
  i64 low = larger(skipped - right.size(), 0LL), high = smaller(skipped, left.size());
  while (low < high) {
    const i64 middle = (low + high) / 2;
    if (from[right.begin + skipped - middle - 1] < from[left.begin + middle]) high = middle;
    else low = middle + 1;
  }
  i64 a = left.begin + low, b = right.begin + skipped - low, at = wanted.begin;
  for (; at < wanted.end && a < left.end && b < right.end; ++at) {
    const i64 take_right = from[b] < from[a];
    to[at] = from[a + ((b - a) & -take_right)];  // arithmetic, because this branch cannot be predicted
    a += 1 - take_right;
    b += take_right;
  }
  for (i64 rest = a < left.end ? a : b; at < wanted.end; ++at) to[at] = from[rest++];
}

// Sorts n items by `<`, with room for n more in `spare`. Returns whichever of the two holds the result.
template <class T> OUTLINED T* merge_sort(const Team& team, T* items, T* spare, i64 n) {
  const i64 each = divide_up(n, team.size()), stop = smaller((team.lane() + 1) * each, n);
  for (i64 run = 1; run < n; run *= 2) {
    team.sync();
    for (i64 at = team.lane() * each; at < stop;) {
      const i64 first = at & -(2 * run), middle = smaller(first + run, n), last = smaller(middle + run, n);
      merge_stretch(items, {first, middle}, {middle, last}, {at, smaller(last, stop)}, spare);
      at = last;
    }
    T* const merged = spare;
    spare = items;
    items = merged;
  }
  team.sync();
  return items;
}

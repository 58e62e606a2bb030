// Where the rows of each segment lie, column by column.
#include "primitives/select.h"

// A longer segment is judged by about so many evenly spaced rows.
constexpr i64 MOST_ROWS = 4096;

// One task for each segment and column. The lowest and highest `1 / one_in` of the values, rounded down, lie outside
// [low, high]. An empty segment bounds nothing. No value is NaN.
KERNEL(column_ranges, const i64* offsets, const f64* rows, i64 width, i64 one_in, f64* low, f64* high) {
  SCRATCH(u32* bins = fast.take<u32>(SELECT_BINS));
  for (i64 task : team.tasks()) {
    const Span span = segment(offsets, task / width);
    const i64 step = span.size() / MOST_ROWS + 1, n = divide_up(span.size(), step);
    const auto key = [&](i64 i) { return ordered_key(rows[(span.begin + i * step) * width + task % width]); };
    const f64 least = n ? key_value(select_key(team, n, n / one_in, key, bins)) : -infinity();
    const f64 greatest = n ? key_value(select_key(team, n, n - 1 - n / one_in, key, bins)) : infinity();
    if (team.leader()) low[task] = least, high[task] = greatest;
  }
}

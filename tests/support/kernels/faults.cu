// For tests/backend/test_lanes.py: kernels that are wrong on purpose, in ways that one lane cannot show.
// Not installed with the package.
#include "primitives/team.h"

KERNEL(sum_in_a_ragged_loop, i32* values, i64 n) {
  for (i64 i : team.range(n)) values[i] = team.sum(values[i]);
}

KERNEL(two_different_barriers, i32* values, i64 n) {
  if (team.squad_index() == 0)
    team.sync();
  else
    team.sync();
}

KERNEL(write_past_an_array, i32* values, i64 n) {
  for (i64 i : team.range(n + 1)) values[i] = 0;
}

KERNEL(write_past_a_piece_of_scratch, i32* values, i64 n) {
  SCRATCH(i32* piece = fast.take<i32>(n));
  team.fill(piece, n + 1, 0);
}

KERNEL(take_too_much_scratch, i32* values, i64 n) {
  SCRATCH(i32* piece = fast.take<i32>(Team::n_squads() * n));  // the host, which measures, has one squad
  team.fill(piece, n, 0);
}

KERNEL(index_past_a_local_array, i32* values, i64 n) {
  i32 local[4] = {};
  values[0] = local[n];
}

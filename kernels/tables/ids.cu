// Which of a range of integer ids occur. A running count of the marks then gives each id's rank.
#include "primitives/team.h"

// `present` has a byte for each id, in whole words, since a GPU has no atomics on bytes.
KERNEL(mark_ids, const i32* ids, i64 n_ids, u32* present) {
  for (i64 task : team.tasks())
    for (i64 item : team.range(team.share(task, n_ids))) {
      const u32 id = ids[item];
      if (!atomic_load((u8*)present + id)) atomic_or(&present[id / 4], 1u << id % 4 * 8);
    }
}

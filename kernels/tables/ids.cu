// Which of a range of integer ids occur. A running count of the marks then gives each id's rank.
#include "primitives/team.h"

KERNEL(mark_ids, const i32* ids, i64 n_ids, u8* present) {
  for (i64 task : team.tasks())
    for (i64 item : team.range(team.share(task, n_ids)))
      if (!present[ids[item]]) present[ids[item]] = 1;
}

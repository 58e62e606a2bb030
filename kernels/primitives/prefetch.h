// Reading ahead on the host.
#pragma once
#include "primitives/team.h"

// Brings an array into the host's cache in order, which is faster than meeting it in a random order.
template <class T> DEVICE void prefetch_all(const T* values, i64 n) {
  for (i64 i = 0; ONE_LANE && i < n; i += 64 / sizeof(T)) prefetch(values + i);
}

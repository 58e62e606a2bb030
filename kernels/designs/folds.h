// What is known of a node, and the part that it plays.
#pragma once
#include "primitives/team.h"

enum Status : u8 { NO_ROW, UNLABELLED, LABELLED, TRAINED_ELSEWHERE };
enum Role : u8 { UNUSED, TEST, TRAIN, CALIBRATE, N_ROLES };

// floor(n * share), where a product that rounding left just short of a whole number counts as it.
DEVICE i64 whole_part(i64 n, f64 share) { return i64(f64(n) * share + 1e-6); }

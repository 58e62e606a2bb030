// What the kernels of block Lanczos share about each subgraph of a group, which has a slot.
//
// Slots advance by rounds: `multiply`, `plan_round`, then `mix`. A slot's progress says what each of them
// does for it, so the host launches the same kernels every round and seldom needs to look.
#pragma once
#include "embedding/panels.h"

// Made by `Basis` in gpucp/embedding/basis.py.
struct Slot {
  i64 subgraph, first_member, size;
  Span rows;  // of each of its panels, counted over the slots
  Span tiles;
  i64 first_byte, compact;  // of its packed rows
};

// Some rows of a slot, in sorted order. Both ends are even, so the last row may be a zero row.
struct Tile {
  i64 slot;
  Span rows;
};

enum Status { RUNNING, CONVERGED, UNSOLVED };

// Starts as zeros.
struct Progress {
  i64 status;
  i64 target;  // the panel being made
  i64 passes;  // of orthonormalising it so far; with none, it is yet to be multiplied
  i64 steps;   // blocks multiplied
  i64 pause;   // steps to go before the next test of convergence
  i64 mixed;   // the panels that this round's pass reads, the last of which it replaces; 0 for no pass
  i64 restarts_now;
  i64 inputs;   // the panels that the Ritz vectors are made of
  f64 longest;  // column of the product
};

constexpr int TILE_WORDS = 3, PROGRESS_WORDS = 9;
static_assert(sizeof(Tile) == 8 * TILE_WORDS && sizeof(Progress) == 8 * PROGRESS_WORDS);

// Inner products are written per tile, and summed in tile order: first within folds of this many.
constexpr i64 FOLD = 32;

// A panel is A times panel `source`, less its parts along the panels from `known` up to `source`.
// By symmetry, those were found when these panels were multiplied.
struct Product {
  i64 source, known;

  // The first block is the product of start vectors, which lie after it. A block meets only its
  // neighbours, except that the first after a restart meets all.
  DEVICE Product(i64 target, i64 width, i64 kept_panels)
      : source(target < width ? target + width : target - width),
        known(target < width ? source : source < kept_panels + width ? 0 : source - width) {}
};

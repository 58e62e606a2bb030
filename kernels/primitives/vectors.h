// Vectors of the host. Only a template that a GPU never instantiates may use more than one entry.
#pragma once

// Whether a register holds 32 bytes. Without that, the compiler compares such vectors entry by entry.
#ifdef __AVX2__
constexpr bool WIDE_VECTORS = true;
#else
constexpr bool WIDE_VECTORS = false;
#endif

// The compiler's own vector type, because its vectoriser does not find the same code from plain loops.
template <class Real, int N> struct Entries {
  typedef Real Type __attribute__((vector_size(N * sizeof(Real)), aligned(sizeof(Real)), may_alias));
};
template <class Real> struct Entries<Real, 1> {
  typedef Real Type;
};

// For each byte, the positions of its set bits.
template <class Position> struct BitPositions {
  alignas(8 * sizeof(Position)) Position of[256][8] = {};
  DEVICE constexpr BitPositions() {
    for (int byte = 0; byte < 256; ++byte)
      for (int bit = 0, count = 0; bit < 8; ++bit)
        if (byte >> bit & 1) of[byte][count++] = bit;
  }
};

// An f32 as the sum of two f16, after Markidis and others (2018). Each chunk of a line has a scale of its own.
#pragma once

#include <subcuber/core/vector.cuh>

namespace subcuber::halves {

constexpr int kChunk = 64;  // real numbers along k; four neighbouring lanes hold 16 each

// The power of two that brings `largest` into [2^14, 2^15), and its inverse. `down` is at least 2^-101, so that it
// scales a sum of products of halves without underflow.
struct Scale {
  float up, down;

  SUBCUBER_DEVICE explicit Scale(float largest) {
    const unsigned exponent = max(__float_as_uint(largest) >> 23, 40u);
    up = __uint_as_float((268 - exponent) << 23), down = __uint_as_float((exponent - 14) << 23);
  }
};

// Adds the most that an element loses beyond 2^-23 of itself. It is *small* if its low half reaches f16's subnormals.
SUBCUBER_DEVICE void add_loss(float& lost, float x, float down) {
  if (fabsf(x) < down * 0.25f) lost += fminf(fabsf(x), down * 0x1p-25f);
}

// An element is *tiny* if it is not zero and under this times `down`. Any other errs by at most k u / 4 of itself.
SUBCUBER_DEVICE float tiny_share(int k) { return k < 256 ? 0.25f : __fdividef(2, k); }

SUBCUBER_DEVICE bool is_tiny(float x, float limit) { return (x != 0) & (fabsf(x) < limit); }

// Two neighbours along k, already scaled, as a pair of high halves and a pair of low ones.
SUBCUBER_DEVICE void split(float x, float y, unsigned& high, unsigned& low) {
  float high_x, high_y;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(high) : "f"(y), "f"(x));
  asm("{ .reg .f16 x, y; mov.b32 {x, y}, %2; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y; }"
      : "=f"(high_x), "=f"(high_y)
      : "r"(high));
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(low) : "f"(y - high_y), "f"(x - high_x));
}

// Combines the values of the four lanes that share a line.
template <class T, class Combine>
SUBCUBER_DEVICE T over_quad(T x, Combine combine) {
  x = combine(x, __shfl_xor_sync(~0u, x, 1));
  return combine(x, __shfl_xor_sync(~0u, x, 2));
}

SUBCUBER_DEVICE float quad_max(float x) { return over_quad(x, [](float a, float b) { return fmaxf(a, b); }); }
SUBCUBER_DEVICE float quad_sum(float x) { return over_quad(x, [](float a, float b) { return a + b; }); }

// What is known of a stretch of a presplit line. These bits lie under those of its loss, which is rounded up.
enum Trait : unsigned { kHasOne = 1, kHasSeveral = 2, kHasFraction = 4, kHasReal = 8, kHasImag = 16, kHasTiny = 32 };
constexpr unsigned kAllTraits = 63;

SUBCUBER_DEVICE unsigned joined_traits(unsigned x, unsigned y) { return x | y | (x & y & kHasOne) * kHasSeveral; }

}  // namespace subcuber::halves

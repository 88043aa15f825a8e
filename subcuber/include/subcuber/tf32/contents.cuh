// An element keeps its digits unless it is scaled into the subnormals of f16. guard/line_set.cuh describes the interface.
#pragma once

#include <subcuber/guard/state.cuh>

namespace subcuber::tf32 {

struct Contents {
  unsigned word = ~0u;  // the bits of the smallest magnitude, less 1, so that zeros come last

  SUBCUBER_DEVICE void merge(unsigned other) { word = min(word, other); }

  template <int N>
  SUBCUBER_DEVICE void add(const float (&values)[N]) {
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) merge((__float_as_uint(values[i]) & 0x7fffffff) - 1);
  }

  SUBCUBER_DEVICE void complete(guard::Measure& measure) const {
    const bool is_subnormal = __uint_as_float(word + 1) * power_of_two<float>(measure.exponent) < 0x1p-14f;
    measure.traits = guard::kHasReal | (is_subnormal ? guard::kLosesDigits : 0);
  }
};

}  // namespace subcuber::tf32

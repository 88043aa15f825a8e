// What a line holds, beyond its size: all that accuracy="element" needs to know of it. Each thread summarizes its own
// elements in one word, and the words of a line are then merged.
#pragma once

#include <subcuber/guard/state.cuh>

namespace subcuber::guard {

// For residues, which round every line to integers.
template <class Plan>
struct RoundedContents {
  static constexpr int kParts = kPartsOf<typename Plan::Acc>;
  static constexpr unsigned kAnyPart = 2 * kParts - 1, kHasSeveral = 4, kHasFraction = 8;
  unsigned word = 0;

  SUBCUBER_DEVICE void merge(unsigned other) { word |= other | (word & kAnyPart && other & kAnyPart ? kHasSeveral : 0); }

  template <class Real, int N>
  SUBCUBER_DEVICE void add(const Real (&values)[N]) {
    if (word == (kAnyPart | kHasSeveral | kHasFraction)) return;  // ordinary data gets there with its first values
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) {
      merge((values[i] != 0 ? 1 << i % kParts : 0) | (values[i] != rint(values[i]) ? kHasFraction : 0));
    }
  }

  // A classical product is exact where a line selects one element of its partner, and on small sums of whole numbers.
  // Rounding would spoil both, so such lines are left to it.
  SUBCUBER_DEVICE void complete(Measure& measure) const {
    const bool rounds_whole_numbers = !(word & kHasFraction) && measure.exponent < 0 &&
                                      measure.norm < ldexpf(Plan::kLargeWholeNorm, measure.exponent);
    if (isfinite(measure.tilt) && (!(word & kHasSeveral) || rounds_whole_numbers)) measure = {0, 0, infinity()};
    measure.traits = (word & kAnyPart) | kLosesDigits;
  }
};

// For TF32, where an element keeps its digits unless it is scaled into the subnormals of f16.
struct SmallestContents {
  unsigned word = ~0u;  // the bits of the smallest magnitude, less 1, so that zeros come last

  SUBCUBER_DEVICE void merge(unsigned other) { word = min(word, other); }

  template <int N>
  SUBCUBER_DEVICE void add(const float (&values)[N]) {
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) merge((__float_as_uint(values[i]) & 0x7fffffff) - 1);
  }

  SUBCUBER_DEVICE void complete(Measure& measure) const {
    const bool is_subnormal = __uint_as_float(word + 1) * power_of_two<float>(measure.exponent) < 0x1p-14f;
    measure.traits = kHasReal | (is_subnormal ? kLosesDigits : 0);
  }
};

struct NoContents {
  unsigned word = 0;
  SUBCUBER_DEVICE void merge(unsigned) {}
  template <class Values> SUBCUBER_DEVICE void add(const Values&) {}
  SUBCUBER_DEVICE void complete(Measure&) const {}
};

template <class Plan>
using Contents = Either<!Plan::kChecksPairs, NoContents, Either<Plan::kHasResidues, RoundedContents<Plan>, SmallestContents>>;

}  // namespace subcuber::guard

// What a line holds that rounding it to integers would spoil. guard/line_set.cuh describes the interface.
#pragma once

#include <subcuber/guard/state.cuh>

namespace subcuber::residues {

// Whole numbers with a norm of 2^kLargeBits or more have no exact classical sum either.
template <class Plan, int kLargeBits>
struct Contents {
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
  SUBCUBER_DEVICE void complete(guard::Measure& measure) const {
    measure.traits = (word & kAnyPart) | guard::kLosesDigits | (word & kHasFraction ? 0 : guard::kHoldsWholeNumbers);
    const bool is_spoilt = !(word & kHasSeveral) || rounds_whole_numbers(measure, 0);
    if (isfinite(measure.angle) && is_spoilt) measure = {0, 0, guard::infinity(), measure.traits};
  }

  // The exponents along k are within `span` of 0.
  SUBCUBER_DEVICE static bool rounds_whole_numbers(const guard::Measure& measure, int span) {
    return measure.traits & guard::kHoldsWholeNumbers && measure.exponent < span &&
           measure.norm < ldexpf(1ull << kLargeBits, measure.exponent + span);
  }
};

}  // namespace subcuber::residues

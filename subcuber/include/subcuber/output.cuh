// The last arithmetic before a value goes to C: the one place where alpha and beta apply.
#pragma once

#include <subcuber/scaling.cuh>

namespace subcuber {

template <class Plan>
SUBCUBER_DEVICE bool has_factor(const Params& params) {
  return Plan::kScaling || !has_same_bits(params.alpha, 1.0);
}

template <class Plan, class Acc, int N>
SUBCUBER_DEVICE Vector<Acc, N> times_alpha(const Params& params, int batch, Coord at, Vector<Acc, N> values) {
  if constexpr (Plan::kScaling) {
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) values[i] = unbalance(params, batch, at + Coord{0, i}, values[i]);
  }
  return Acc(params.alpha) * values;
}

// With beta = 0 nothing may be read, since C may hold NaNs.
SUBCUBER_DEVICE bool has_addend(const Params& params) { return bit_cast<unsigned long long>(params.beta) << 1 != 0; }

template <class Plan, class Acc, int N>
SUBCUBER_DEVICE Vector<Acc, N> plus_addend(const Params& params, int batch, Coord at, const Vector<Acc, N>& values) {
  return values + Acc(params.beta) * Cursor<Plan, kC>(params.addend, batch, at).template load<N>();
}

}  // namespace subcuber

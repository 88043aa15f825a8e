// Applies the guard's scales on the way in and out of a floating-point scheme. A residue kernel scales as it encodes
// and decodes.
//
// A line's *unit* is the power of two that it is divided by, so nothing rounds. A unit of 0 drops the line: it reads as
// zeros, so that it spoils no other, and gives exact zeros in place of the noise of the lines that it was summed with.
#pragma once

#include <subcuber/guard/state.cuh>

namespace subcuber::guard {

template <class Plan> constexpr bool kHasUnits = Plan::kIsGuarded && !Plan::kHasResidues;

// Of N neighbouring lines, from a multiple of N on. The padding has units too.
template <int N, Place kSide, class Plan>
SUBCUBER_DEVICE Vector<typename Plan::Acc, N> units_of(const Params<Plan>& params, int batch, int line) {
  using Acc = typename Plan::Acc;
  constexpr int kLoads = (N * sizeof(Acc) + 15) / 16;
  using Loaded = Bits<Vector<Acc, N / kLoads>>;
  Vector<Loaded, kLoads> loaded;
  const auto* first = reinterpret_cast<const Loaded*>(units<kSide>(params, batch) + line);
  SUBCUBER_UNROLL for (int i = 0; i < kLoads; ++i) loaded[i] = first[i];
  return bit_cast<Vector<Acc, N>>(loaded);
}

// Values of A or B, which run along k or else across lines.
template <Place kSide, bool kAlongK, class Plan, class Acc, int N>
SUBCUBER_DEVICE Vector<Acc, N> scaled(const Params<Plan>& params, int batch, Coord at, Vector<Acc, N> values) {
  using Whole = Either<sizeof(Acc) == 8, long long, int>;
  const auto own = units_of<kAlongK ? 1 : N, kSide>(params, batch, kSide == kA ? at.row : at.col);
  SUBCUBER_UNROLL for (int i = 0; i < N; ++i) {
    const Whole unit = bit_cast<Whole>(own[kAlongK ? 0 : i]), one = bit_cast<Whole>(Acc(1));
    values[i] = unit ? values[i] * bit_cast<Acc>(one - unit + one) : 0;
  }
  return values;
}

// Whether values of C around `at` must be scaled back. The corner is finished before there is a verdict.
template <class Plan>
SUBCUBER_DEVICE bool scales_back(const Params<Plan>& params, Coord at) {
  if constexpr (Plan::kMeasuresOnTheSide) {
    return (at.row >= params.block_m || at.col >= params.block_n) && verdict(params)->has_units;
  }
  return kHasUnits<Plan>;
}

// One unit after the other: their product need not be a finite number.
template <class Plan, class Acc, int N>
SUBCUBER_DEVICE Vector<Acc, N> scaled_back(const Params<Plan>& params, int batch, Coord at, Vector<Acc, N> values) {
  if constexpr (kHasUnits<Plan>) {
    const Acc row = units_of<1, kA>(params, batch, at.row)[0];
    const Vector<Acc, N> cols = units_of<N, kB>(params, batch, at.col);
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) values[i] = fma(values[i] * row, cols[i], Acc(0));  // never -0
  }
  return values;
}

// Whether any line is scaled among the N from `line` on, in any block.
template <int N, Place kSide, class Plan>
SUBCUBER_DEVICE bool any_is_scaled(const Params<Plan>& params, int batch, int line) {
  bool found = false;
  SUBCUBER_UNROLL for (int block = 1; block < kBlocksAcross<Plan, kSide>; ++block) {
    const auto own = units_of<N, kSide>(params, batch, line + block * lines_in_block<kSide>(params));
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) found |= own[i] != 1 && own[i] != 0;
  }
  return found;
}

}  // namespace subcuber::guard

// Applies the guard's scales on the way in and out of a floating-point scheme. Other kernels scale as they encode
// and decode.
//
// A line's *scale* is the power of two that it is divided by, so nothing rounds. A scale of 0 drops the line: it reads as
// zeros, so that it spoils no other, and gives exact zeros in place of the noise of the lines that it was summed with.
#pragma once

#include <subcuber/guard/state.cuh>

namespace subcuber::guard {

// Of N neighbouring lines, from a multiple of N on. The padding has scales too.
template <int N, Place kSide, class Plan>
SUBCUBER_DEVICE Vector<typename Plan::Acc, N> scales_of(const Params<Plan>& params, int batch, int line) {
  using Acc = typename Plan::Acc;
  constexpr int kLoads = (N * sizeof(Acc) + 15) / 16;
  using Loaded = Bits<Vector<Acc, N / kLoads>>;
  Vector<Loaded, kLoads> loaded;
  const auto* first = reinterpret_cast<const Loaded*>(scales<kSide>(params, batch) + line);
  SUBCUBER_UNROLL for (int i = 0; i < kLoads; ++i) loaded[i] = first[i];
  return bit_cast<Vector<Acc, N>>(loaded);
}

// Values of A or B, which run along k or else across lines.
template <Place kSide, bool kAlongK, class Plan, class Acc, int N>
SUBCUBER_DEVICE Vector<Acc, N> scaled(const Params<Plan>& params, int batch, Coord at, Vector<Acc, N> values) {
  using Whole = Either<sizeof(Acc) == 8, long long, int>;
  const auto own = scales_of<kAlongK ? 1 : N, kSide>(params, batch, kSide == kA ? at.row : at.col);
  SUBCUBER_UNROLL for (int i = 0; i < N; ++i) {
    const Whole scale = bit_cast<Whole>(own[kAlongK ? 0 : i]), one = bit_cast<Whole>(Acc(1));
    values[i] = scale ? values[i] * bit_cast<Acc>(one - scale + one) : 0;
  }
  return values;
}

// The Epilogue of a guarded Plan.
struct Epilogue {
  // Whether values of C around `at` must be scaled back. The corner is finished before there is a status.
  template <class Plan>
  SUBCUBER_DEVICE static bool scales_back(const Params<Plan>& params, Coord at) {
    if constexpr (Plan::kMeasuresOnTheSide) {
      return (at.row >= params.block_m || at.col >= params.block_n) && status(params)->has_scales;
    }
    return Plan::kHasScales;
  }

  // The scales apply one after the other, since their product need not be a finite number.
  template <class Plan, class Acc, int N>
  SUBCUBER_DEVICE static Vector<Acc, N> scaled_back(const Params<Plan>& params, int batch, Coord at, Vector<Acc, N> values) {
    if constexpr (Plan::kHasScales) {
      const Acc row = scales_of<1, kA>(params, batch, at.row)[0];
      const Vector<Acc, N> cols = scales_of<N, kB>(params, batch, at.col);
      SUBCUBER_UNROLL for (int i = 0; i < N; ++i) values[i] = fma(values[i] * row, cols[i], Acc(0));  // never -0
    }
    return values;
  }

  template <class Plan>
  SUBCUBER_DEVICE static bool has_marks(const Params<Plan>& params) {
    return Plan::kRepairs && status(params)->marked;
  }

  // Whether the repair will compute this element of C.
  template <class Plan>
  SUBCUBER_DEVICE static bool is_marked(const Params<Plan>& params, int batch, Coord at) {
    if constexpr (Plan::kRepairs) {
      const int row = min(at.row, line_count<kA>(params) - 1), col = min(at.col, line_count<kB>(params) - 1);
      return marks<kA>(params, batch).flags[row] | marks<kB>(params, batch).flags[col];
    }
    return false;
  }
};

// Whether any line is scaled among the N from `line` on, in any block.
template <int N, Place kSide, class Plan>
SUBCUBER_DEVICE bool any_is_scaled(const Params<Plan>& params, int batch, int line) {
  bool found = false;
  SUBCUBER_UNROLL for (int block = 1; block < kBlocksAcross<Plan, kSide>; ++block) {
    const auto own = scales_of<N, kSide>(params, batch, line + block * lines_in_block<kSide>(params));
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) found |= own[i] != 1 && own[i] != 0;
  }
  return found;
}

}  // namespace subcuber::guard

// Finds the exponent of each row of A and each column of B. A CTA of 32 x 32 threads takes 32 such lines.
#pragma once

#include <subcuber/scaling.cuh>

namespace subcuber {

template <class Plan, Place kSide>
SUBCUBER_DEVICE void balance_lines(const Params& params, int batch, int first_line,
                                   typename Plan::Acc (&largest)[32][33]) {
  using Acc = typename Plan::Acc;
  constexpr bool kIsF16 = cutlass::platform::is_same<typename Plan::Element, cutlass::half_t>::value;
  constexpr int kTargetExponent = kIsF16 ? 13 : 0;  // as in plan/interpreter.py
  const Matrix& matrix = params.matrices[kSide];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int lines = kSide == kA ? matrix.rows : matrix.cols, length = kSide == kA ? matrix.cols : matrix.rows;
  const bool lanes_along = (llabs(matrix.col_stride) < llabs(matrix.row_stride)) == (kSide == kA);
  const int line = lanes_along ? warp : lane, start = lanes_along ? lane : warp;

  Acc own = 0;
  _Pragma("unroll 8") for (int k = start; k < length; k += 32) {
    const Coord at = kSide == kA ? Coord{first_line + line, k} : Coord{k, first_line + line};
    const Acc size = fabs(Cursor<Plan, kSide>(matrix, batch, at).template load<1>()[0]);
    own = isfinite(size) && size > own ? size : own;
  }
  largest[line][start] = own;
  __syncthreads();
  if (warp == 0 && first_line + lane < lines) {
    Acc size = 0;
    for (int i = 0; i < 32; ++i) size = fmax(size, largest[lane][i]);
    const int exponent = size > 0 ? ilogb(size) - kTargetExponent : 0;
    *line_exponent<kSide>(params, batch, first_line + lane) = max(-kMaxExponent<Acc>, min(exponent, kMaxExponent<Acc>));
  }
}

template <class Plan>
SUBCUBER_DEVICE void balance(const Params& params) {
  __shared__ typename Plan::Acc largest[32][33];
  const int a_groups = (params.matrices[kC].rows + 31) / 32, groups = a_groups + (params.matrices[kC].cols + 31) / 32;
  const int batch = blockIdx.x / groups, group = blockIdx.x % groups;
  if (group < a_groups) balance_lines<Plan, kA>(params, batch, 32 * group, largest);
  else balance_lines<Plan, kB>(params, batch, 32 * (group - a_groups), largest);
}

}  // namespace subcuber

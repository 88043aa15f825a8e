// Applies the exponents that balance.cuh finds. Powers of two scale without rounding.
#pragma once

#include <subcuber/matrix_access.cuh>

namespace subcuber {

// Both 2^e and 2^-e are normal numbers up to here.
template <class Acc> constexpr int kMaxExponent = sizeof(Acc) == 4 ? 126 : 1022;

template <class Acc>
SUBCUBER_DEVICE Acc power_of_two(int exponent) {
  if constexpr (sizeof(Acc) == 4) return __int_as_float((exponent + 127) << 23);
  else return __hiloint2double((exponent + 1023) << 20, 0);
}

// The exponent of a row of A, or of a column of B.
template <Place kSide>
SUBCUBER_DEVICE int* line_exponent(const Params& params, int batch, int line) {
  const int rows = params.matrices[kC].rows, cols = params.matrices[kC].cols;
  return params.exponents + batch * (static_cast<long long>(rows) + cols) + (kSide == kA ? 0 : rows) + line;
}

// Padding borrows the last line's exponent.
template <Place kSide>
SUBCUBER_DEVICE int exponent_at(const Params& params, int batch, Coord at) {
  const Matrix& c = params.matrices[kC];
  return __ldg(line_exponent<kSide>(params, batch, kSide == kA ? min(at.row, c.rows - 1) : min(at.col, c.cols - 1)));
}

// A cursor's values, which are balanced if they are A's or B's and the Plan asks for it.
template <int N, class Plan, Place kPlace, bool kAlongRow>
SUBCUBER_DEVICE auto fetch_balanced(const Params& params, int batch, const Cursor<Plan, kPlace, kAlongRow>& cursor) {
  if constexpr (Plan::kScaling && (kPlace == kA || kPlace == kB)) {
    auto values = cursor.template load<N>();
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) {
      values[i] *= power_of_two<typename Plan::Acc>(-exponent_at<kPlace>(params, batch, cursor.position(i)));
    }
    return values;
  } else {
    return cursor.template fetch<N>();
  }
}

// In two halves, since the whole factor need not be a finite number.
template <class Acc>
SUBCUBER_DEVICE Acc unbalance(const Params& params, int batch, Coord at, Acc value) {
  const int exponent = exponent_at<kA>(params, batch, at) + exponent_at<kB>(params, batch, at);
  return value * power_of_two<Acc>(exponent / 2) * power_of_two<Acc>(exponent - exponent / 2);
}

}  // namespace subcuber

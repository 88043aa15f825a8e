// A line is a row of A (side kA) or a column of B (side kB).
#pragma once

#include <subcuber/core/matrix_access.cuh>

namespace subcuber {

template <Place kSide, class Plan>
SUBCUBER_DEVICE int line_count(const Params<Plan>& params) {
  return kSide == kA ? params.matrices[kA].rows : params.matrices[kB].cols;
}

template <Place kSide, class Plan>
SUBCUBER_DEVICE bool conjugates(const Params<Plan>& params) {
  return params.flags & (kSide == kA ? kConjugatesA : kConjugatesB);
}

// The lines of one entry of the batch, in any layout, as they lie in memory.
template <class Plan, Place kPlace>
struct Lines {
  static constexpr Place kSide = Kind<Plan, kPlace>::kSide;
  static constexpr Layout kLayout = Kind<Plan, kPlace>::kLayout;
  const typename Plan::Element* data;
  long long line_stride, k_stride;
  int count, length;

  SUBCUBER_DEVICE Lines(const Params<Plan>& params, int batch) {
    const Matrix& matrix = params.matrices[kPlace];
    const long long row = kLayout == kColumnMajor ? 1 : matrix.row_stride;
    const long long col = kLayout == kRowMajor ? 1 : matrix.col_stride;
    data = static_cast<const typename Plan::Element*>(matrix.data) + batch * matrix.batch_stride;
    line_stride = kSide == kA ? row : col, k_stride = kSide == kA ? col : row;
    count = kSide == kA ? matrix.rows : matrix.cols, length = kSide == kA ? matrix.cols : matrix.rows;
  }

  // Whether neighbours in memory are in the same line.
  SUBCUBER_DEVICE bool run_along_k() const {
    return kLayout == kStrided ? llabs(k_stride) <= llabs(line_stride) : (kLayout == kRowMajor) == (kSide == kA);
  }

  SUBCUBER_DEVICE typename Plan::Acc at_offset(long long offset, bool is_inside = true) const {
    using Element = typename Plan::Element;
    const auto* bits = reinterpret_cast<const Bits<Element>*>(data + offset);
    return typename Plan::Acc(bit_cast<Element>(is_inside ? load_input<Plan>(bits) : Bits<Element>{}));
  }

  // Zero outside the matrix.
  SUBCUBER_DEVICE typename Plan::Acc at(int line, long long k) const {
    return at_offset(line * line_stride + k * k_stride, line < count && k < length);
  }
};

// For exponents at which the result is a normal number.
template <class Real>
SUBCUBER_DEVICE Real power_of_two(int exponent) {
  if constexpr (sizeof(Real) == 4) return __int_as_float((exponent + 127) << 23);
  else return __hiloint2double((exponent + 1023) << 20, 0);
}

}  // namespace subcuber

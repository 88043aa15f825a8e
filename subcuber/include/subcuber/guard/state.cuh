// What the guard's launches leave for each other, and for the kernels that they protect.
// A line is a row of A (side kA) or a column of B (side kB). plan/guard.py gives the overview.
#pragma once

#include <subcuber/core/matrix_access.cuh>

namespace subcuber::guard {

struct Verdict {
  unsigned long long marked;  // elements of C in marked lines; one in both a row and a column counts twice
  unsigned long long limit;   // above it, the standby kernel computes all of C
  int has_doubt;              // whether some pair of lines must be checked
  // The rest is set only by a Plan that measures on the side.
  Coord finished;       // the extents of the corner of C that was stored before the verdict
  int is_scaled[2];     // for A and for B: whether any line is, so that its operands are made again
  int has_units;        // whether any line's unit is not 1
  unsigned largest[2];  // the bits of the largest squared norm of each side
};

// What the check of pairs knows of a line. Part p of its elements, real or imaginary, has bit p if it is not all zeros.
enum Trait { kHasReal = 1, kHasImag = 2, kLosesDigits = 4 };

struct Measure {
  int exponent;  // the line is multiplied by 2 to this power
  float norm;    // not below the 2-norm that it then has
  // Not below the angle between its magnitudes and a constant line. It is -infinity for a line of zeros, and
  // +infinity for one that cannot be scaled, because it is tiny or not finite. The exponent is then 0.
  float tilt;
  int traits;
};

// One side's share of the marks of one entry of the batch.
struct Marks {
  int *flags, *failures;  // for each line: whether it is marked, and with how many partners it failed
  int *list, *count;      // the marked lines, in no order
  int *order, *ends;      // A's alone: all its rows, the uneven ones first, and how many each end of that list has
};

// Computations on measures give way by this share, so that their own rounding errs to the safe side.
constexpr double kSlack = 0x1p-18;

SUBCUBER_DEVICE float infinity() { return __int_as_float(0x7f800000); }

template <class Plan>
SUBCUBER_DEVICE Verdict* verdict(const Params<Plan>& params) {
  return static_cast<Verdict*>(params.matrices[Plan::kVerdict].data);
}

// Whether a launch of the fast kernel, or of its standby, has nothing to do. Packing B has no verdict, and always runs,
// as does a launch that measures on the side.
template <class Plan>
SUBCUBER_DEVICE bool is_switched_off(const Params<Plan>& params, const Work& work) {
  if constexpr (Plan::kIsGuarded || Plan::kStandsBy) {
    if (Plan::kMeasuresOnTheSide && work.programs && work.groups) return false;
    const Verdict* own = verdict(params);
    return own && (own->marked > own->limit) != Plan::kStandsBy;
  }
  return false;
}

template <Place kSide, class Plan>
SUBCUBER_DEVICE int line_count(const Params<Plan>& params) {
  return kSide == kA ? params.matrices[kA].rows : params.matrices[kB].cols;
}

template <Place kSide, class Plan>
SUBCUBER_DEVICE int lines_in_block(const Params<Plan>& params) {
  return kSide == kA ? params.block_m : params.block_n;
}

template <class Plan, Place kSide> constexpr int kBlocksAcross = kSide == kA ? Plan::kBlockRows : Plan::kBlockCols;
template <class Plan, Place kSide> constexpr Place kSquaresOf = kSide == kA ? Plan::kRowSquares : Plan::kColumnSquares;

// scaling.cuh says what they are.
template <Place kSide, class Plan>
SUBCUBER_DEVICE typename Plan::Acc* units(const Params<Plan>& params, int batch) {
  const Matrix& matrix = params.matrices[kSide == kA ? Plan::kRowUnits : Plan::kColumnUnits];
  return static_cast<typename Plan::Acc*>(matrix.data) + batch * matrix.batch_stride;
}

template <Place kSide, class Plan>
SUBCUBER_DEVICE Measure* measures(const Params<Plan>& params, int batch) {
  const Matrix& matrix = params.matrices[kSide == kA ? Plan::kRowMeasures : Plan::kColumnMeasures];
  return reinterpret_cast<Measure*>(static_cast<int*>(matrix.data) + batch * matrix.batch_stride);
}

// Padding borrows the last line's.
template <Place kSide, class Plan>
SUBCUBER_DEVICE Measure measure_of(const Params<Plan>& params, int batch, int line) {
  return measures<kSide>(params, batch)[min(line, line_count<kSide>(params) - 1)];
}

template <Place kSide, class Plan>
SUBCUBER_DEVICE Marks marks(const Params<Plan>& params, int batch) {
  const Matrix& matrix = params.matrices[Plan::kMarks];
  int* all = static_cast<int*>(matrix.data) + batch * matrix.batch_stride;
  int* own = all + (kSide == kA ? 0 : line_count<kA>(params));
  const long long next = matrix.row_stride;
  return {own, own + next, own + 2 * next, all + 3 * next + (kSide == kB), all + 4 * next, all + 5 * next};
}

// Whether the repair will compute this element of C.
template <class Plan>
SUBCUBER_DEVICE bool is_marked(const Params<Plan>& params, int batch, Coord at) {
  const int row = min(at.row, line_count<kA>(params) - 1), col = min(at.col, line_count<kB>(params) - 1);
  return marks<kA>(params, batch).flags[row] | marks<kB>(params, batch).flags[col];
}

template <Place kSide, class Plan>
SUBCUBER_DEVICE bool conjugates(const Params<Plan>& params) {
  return params.flags & (kSide == kA ? kConjugatesA : kConjugatesB);
}

// The lines of one entry of the batch, in any layout, as they lie in memory.
template <class Plan, Place kSide>
struct Lines {
  const typename Plan::Element* data;
  long long line_stride, k_stride;
  int count, length;

  SUBCUBER_DEVICE Lines(const Params<Plan>& params, int batch) {
    const Matrix& matrix = params.matrices[kSide];
    constexpr Layout kLayout = Kind<Plan, kSide>::kLayout;
    const long long row = kLayout == kColumnMajor ? 1 : matrix.row_stride;
    const long long col = kLayout == kRowMajor ? 1 : matrix.col_stride;
    data = static_cast<const typename Plan::Element*>(matrix.data) + batch * matrix.batch_stride;
    line_stride = kSide == kA ? row : col, k_stride = kSide == kA ? col : row;
    count = line_count<kSide>(params), length = kSide == kA ? matrix.cols : matrix.rows;
  }

  // Whether neighbours in memory are in the same line.
  SUBCUBER_DEVICE bool run_along_k() const {
    constexpr Layout kLayout = Kind<Plan, kSide>::kLayout;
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

}  // namespace subcuber::guard

// What the guard's launches leave for each other, and for the kernels that they protect.
// plan/guard.py gives the overview.
#pragma once

#include <subcuber/core/lines.cuh>

namespace subcuber::guard {

struct Status {
  unsigned long long marked;  // elements of C in marked lines; one in both a row and a column counts twice
  unsigned long long limit;   // above it the call falls back, and all of C is computed classically
  unsigned long long elements;  // what `marked` is a share of
  int has_doubt;                // whether some pair of lines must be checked
  int has_outliers;             // whether any line has
  int k_span;                   // the largest magnitude among the exponents along k
  int is_repaired;              // whether the repair has run, and left nothing to a fallback
  // The rest is set only by a Plan that measures on the side.
  Coord finished;       // the extents of the corner of C that was stored before the status
  int is_scaled[2];     // for A and for B: whether any line is, so that its operands are made again
  int has_scales;        // whether any line's scale is not 1
  unsigned largest[2];  // the bits of the largest squared norm of each side
};

// What the check of pairs knows of a line. Part p of its elements, real or imaginary, has bit p if it is not all zeros.
enum Trait { kHasReal = 1, kHasImag = 2, kLosesDigits = 4, kHoldsWholeNumbers = 8 };

// It describes a line without its outliers. Those are a few elements that dwarf the rest, and are multiplied classically.
struct Measure {
  int exponent;  // the line is multiplied by 2 to this power
  float norm;    // not below the 2-norm that it then has
  // Not below the angle between its magnitudes and a constant line. It is -infinity for a line of zeros, and
  // +infinity for one that cannot be scaled, because it is tiny or not finite. The exponent is then 0.
  float angle;  // of flatness
  unsigned char traits, outliers;
  unsigned short cut;  // an element with a larger `size_key` is an outlier; 0 in a line that has none
};

constexpr int kMostOutliers = 8;

// One side's share of the marks of one entry of the batch.
struct Marks {
  int *flags, *failures;  // for each line: whether it is marked, and with how many partners it failed
  int *list, *count;      // the marked lines, in no order
  int *order, *ends;      // A's alone: all its rows, the uneven ones first, and how many each end of that list has
};

// Computations on measures give way by this share, so that their own rounding errs to the safe side.
constexpr double kSlack = 0x1p-18;

SUBCUBER_DEVICE float infinity() { return __int_as_float(0x7f800000); }

template <class Real> constexpr int kExponentBias = sizeof(Real) == 4 ? 127 : 1023;
template <class Real> constexpr int kExponentShift = sizeof(Real) == 4 ? 23 : 20;  // within the high word

// It orders magnitudes and NaNs, and is 0 only for zeros.
SUBCUBER_DEVICE unsigned high_word(float x) { return __float_as_uint(x) & 0x7fffffff; }
SUBCUBER_DEVICE unsigned high_word(double x) { return (__double2hiint(x) & 0x7fffffff) | (__double2loint(x) != 0); }
template <class Real>
SUBCUBER_DEVICE unsigned high_word(Complex<Real> x) { return max(high_word(x.real), high_word(x.imag)); }

template <class Acc> SUBCUBER_DEVICE unsigned size_key(Acc x) { return high_word(x) >> 16; }

template <class Acc>
SUBCUBER_DEVICE bool is_outlier(Acc x, const Measure& line) { return size_key(x) > (line.cut ? line.cut : 0xffff); }

template <class Plan>
SUBCUBER_DEVICE Status* status(const Params<Plan>& params) {
  return static_cast<Status*>(params.matrices[Plan::kStatus].data);
}

// Whether a launch of the fast kernel, or of its fallback, has nothing to do. Packing B has no status, and always runs,
// as does a launch that measures on the side.
template <class Plan>
SUBCUBER_DEVICE bool is_switched_off(const Params<Plan>& params, const Work& work) {
  if (Plan::kMeasuresOnTheSide && work.programs && work.job_groups) return false;
  const Status* own = status(params);
  if constexpr (Plan::kIsFallback) return own && (own->marked <= own->limit || own->is_repaired);
  else return own && own->marked > own->limit;
}

template <Place kSide, class Plan>
SUBCUBER_DEVICE int lines_in_block(const Params<Plan>& params) {
  return kSide == kA ? params.block_m : params.block_n;
}

template <class Plan, Place kSide> constexpr int kBlocksAcross = kSide == kA ? Plan::kBlockRows : Plan::kBlockCols;
template <class Plan, Place kSide> constexpr Place kSquaresOf = kSide == kA ? Plan::kRowSquares : Plan::kColumnSquares;

// scaling.cuh says what they are.
template <Place kSide, class Plan>
SUBCUBER_DEVICE typename Plan::Acc* scales(const Params<Plan>& params, int batch) {
  const Matrix& matrix = params.matrices[kSide == kA ? Plan::kRowScales : Plan::kColumnScales];
  return static_cast<typename Plan::Acc*>(matrix.data) + batch * matrix.batch_stride;
}

template <Place kSide, class Plan>
SUBCUBER_DEVICE Measure* measures(const Params<Plan>& params, int batch) {
  const Matrix& matrix = params.matrices[kSide == kA ? Plan::kRowMeasures : Plan::kColumnMeasures];
  return reinterpret_cast<Measure*>(static_cast<int*>(matrix.data) + batch * matrix.batch_stride);
}

// The values of k at which a line's outliers lie, in order.
template <Place kSide, class Plan>
SUBCUBER_DEVICE int* outlier_places(const Params<Plan>& params, int batch, int line) {
  const Matrix& matrix = params.matrices[kSide == kA ? Plan::kRowOutliers : Plan::kColumnOutliers];
  return static_cast<int*>(matrix.data) + batch * matrix.batch_stride + size_t(line) * kMostOutliers;
}

// For N values of k, from a multiple of N on: A's column is multiplied by 2 to this power, and B's row divided by it.
template <int N, class Plan>
SUBCUBER_DEVICE Vector<signed char, N> k_exponents(const Params<Plan>& params, long long k) {
  if constexpr (!Plan::kEquilibrates) return {};
  else return static_cast<const Vector<signed char, N>*>(params.matrices[Plan::kKExponents].data)[k / N];
}

// What an element is multiplied by before it is encoded. That is 0 for an outlier.
template <Place kSide, class Plan>
SUBCUBER_DEVICE typename Plan::Real encoding_scale(typename Plan::Acc x, const Measure& line, int k_exponent) {
  const auto scale = power_of_two<typename Plan::Real>(line.exponent + (kSide == kA ? k_exponent : -k_exponent));
  return Plan::kTakesOutliers && is_outlier(x, line) ? 0 : scale;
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

}  // namespace subcuber::guard

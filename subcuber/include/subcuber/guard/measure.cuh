// Measures every line in one pass, and finds its scale. A CTA of 32 x 32 threads takes 32 lines at a time.
//
// The sums must not depend on the order of their terms, so they are sums of integers. Magnitudes are read as numbers in
// base 256, with digits at fixed powers of two. A line's *window* is the position of its highest digit, and each
// element counts with its digits at that position and the next. Sums over the high digit alone are kept as well: they
// are what is left when a larger element moves the window up by one.
#pragma once

#include <subcuber/guard/state.cuh>

namespace subcuber::guard {

template <class Real>
class DigitSums {
  static constexpr int kBias = sizeof(Real) == 4 ? 127 : 1023, kWindowShift = 3 + (sizeof(Real) == 4 ? 23 : 20);
  static constexpr unsigned kInfinity = (2 * kBias + 1) << (kWindowShift - 3);
  static constexpr unsigned kLowestWindow = sizeof(Real) == 4 ? 4 : 9;  // below it, a scale would not be finite

 public:
  unsigned top = 0;  // the high word of the largest magnitude; it orders NaNs too, and is 0 only for zeros
  unsigned long long sum = 0, squares = 0;

  template <int N>
  SUBCUBER_DEVICE void add(const Real (&values)[N]) {
    unsigned largest = 0;
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) largest = max(largest, high_word(values[i]));
    raise_to(largest);
    const Real scale = power_of_two<Real>(shift());
    unsigned own_sum = 0, own_high_sum = 0, own_high_squares = 0;
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) {
      const unsigned digits = fabs(values[i]) * scale, high = digits >> 8;
      own_sum += digits, own_high_sum += high, own_high_squares += high * high;
      squares += static_cast<unsigned long long>(digits) * digits;
    }
    sum += own_sum, high_sum_ += own_high_sum, high_squares_ += own_high_squares;
  }

  SUBCUBER_DEVICE void raise_to(unsigned new_top) {
    const unsigned before = window();
    top = max(top, new_top);
    if (const unsigned rise = window() - before) {
      sum = rise == 1 ? high_sum_ : 0, squares = rise == 1 ? high_squares_ : 0;
      high_sum_ = high_squares_ = 0;
    }
  }

  // The largest power of two that leaves the squared norm at most `target`.
  SUBCUBER_DEVICE Measure as_measure(double length, double target) const {
    if (top >= kInfinity || top >> kWindowShift < kLowestWindow) return {0, 0, top ? infinity() : -infinity()};
    const double most = squares + 2 * sum + length;  // digits were cut off, so each element may be larger by 1
    const int growth = ilogb(target / most) >> 1;
    return {shift() + growth, float(sqrt(most) * power_of_two<double>(growth) * (1 + kSlack)),
            acosf(__double2float_rd(sum / sqrt(most * length))) + float(kSlack)};
  }

 private:
  SUBCUBER_DEVICE static unsigned high_word(Real value) {
    if constexpr (sizeof(Real) == 4) return __float_as_uint(value) & 0x7fffffff;
    else return (__double2hiint(value) & 0x7fffffff) | (__double2loint(value) != 0);
  }

  SUBCUBER_DEVICE unsigned window() const { return max(top >> kWindowShift, kLowestWindow); }
  SUBCUBER_DEVICE int shift() const { return kBias + 8 - 8 * int(window()); }  // brings the window's two digits to 2^16

  unsigned long long high_sum_ = 0, high_squares_ = 0;
};

// A Plan's Contents finds what a line holds, beyond its size, for the check of pairs. Each thread sums up its own
// elements in one word, and the words of a line are then merged.
struct NoContents {
  unsigned word = 0;
  SUBCUBER_DEVICE void merge(unsigned) {}
  template <class Values> SUBCUBER_DEVICE void add(const Values&) {}
  SUBCUBER_DEVICE void complete(Measure&) const {}
};

// For each of the 32 lines, what each of its 32 threads found.
struct MeasureExchange {
  unsigned tops[32][33], contents[32][33];
  unsigned long long sums[32][33], squares[32][33];
};

// Scales are needed for the padding too.
template <Place kSide, class Plan>
SUBCUBER_DEVICE int lines_to_measure(const Params<Plan>& params) {
  return !Plan::kHasScales ? line_count<kSide>(params) : kBlocksAcross<Plan, kSide> * lines_in_block<kSide>(params);
}

template <Place kSide, class Plan>
SUBCUBER_DEVICE void record(const Params<Plan>& params, int batch, int line, Measure measure) {
  if constexpr (Plan::kHasScales) {
    if (measure.exponent < -Plan::kLargestScale) measure = {0, 0, infinity()};
    const auto scale = isfinite(measure.angle) ? power_of_two<typename Plan::Acc>(-measure.exponent) : 0;
    if (line < lines_to_measure<kSide>(params)) scales<kSide>(params, batch)[line] = scale;
  }
  if (line < line_count<kSide>(params)) measures<kSide>(params, batch)[line] = measure;
}

template <class Plan, Place kSide>
SUBCUBER_DEVICE void measure_lines(const Params<Plan>& params, int batch, int first_line, MeasureExchange& exchange) {
  using Real = typename Plan::Real;
  // A complex line is measured as a real one of twice the length. That understates how even its magnitudes are.
  constexpr int kParts = kPartsOf<typename Plan::Acc>, kInFlight = (sizeof(Real) == 8 ? 12 : 16) / kParts;  // loads
  const Lines<Plan, kSide> lines(params, batch);
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int line = lines.run_along_k() ? warp : lane, start = lines.run_along_k() ? lane : warp;

  DigitSums<Real> own;
  typename Plan::Contents contents;
  long long offset = (first_line + line) * lines.line_stride + start * lines.k_stride;
  int left = first_line + line < lines.count ? lines.length - start : 0;
  SUBCUBER_NO_UNROLL for (; left > 0; left -= 32 * kInFlight) {
    Vector<typename Plan::Acc, kInFlight> values;
    SUBCUBER_UNROLL for (int i = 0; i < kInFlight; ++i, offset += 32 * lines.k_stride) {
      values[i] = lines.at_offset(offset, 32 * i < left);
    }
    const auto parts = bit_cast<Vector<Real, kParts * kInFlight>>(values);
    own.add(parts.at), contents.add(parts.at);
  }

  exchange.tops[line][start] = own.top;
  __syncthreads();
  unsigned top = 0;
  SUBCUBER_UNROLL for (int i = 0; i < 32; ++i) top = max(top, exchange.tops[line][i]);
  own.raise_to(top);
  exchange.sums[line][start] = own.sum, exchange.squares[line][start] = own.squares;
  exchange.contents[line][start] = contents.word;
  __syncthreads();
  if (start == 0) {
    SUBCUBER_UNROLL for (int i = 1; i < 32; ++i) {
      own.sum += exchange.sums[line][i], own.squares += exchange.squares[line][i];
      contents.merge(exchange.contents[line][i]);
    }
    Measure measure = own.as_measure(double(kParts) * lines.length, Plan::kSquaredNorm);
    contents.complete(measure);
    record<kSide>(params, batch, first_line + line, measure);
  }
}

// A call's first launch, so it also clears what later ones count in.
template <class Plan>
SUBCUBER_DEVICE void clear_marks(const Params<Plan>& params) {
  const Matrix &all = params.matrices[Plan::kMarks], &c = params.matrices[kC];
  const size_t words = size_t(all.rows) * all.cols * params.batch, threads = size_t(gridDim.x) * blockDim.x;
  for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < words; i += threads) {
    static_cast<int*>(all.data)[i] = 0;
  }
  if (blockIdx.x + threadIdx.x == 0) {
    Status fresh{};
    if constexpr (Plan::kRepairedParts > 0) fresh.limit = size_t(c.rows) * c.cols * params.batch / Plan::kRepairedParts;
    *status(params) = fresh;
  }
}

// The work's groups are the sides to measure: both, or one of them where B is packed.
template <class Plan>
SUBCUBER_DEVICE void measure(const Params<Plan>& params, const Work& work) {
  __shared__ MeasureExchange exchange;
  const bool takes_a = work.first_job_group == kA, takes_b = work.first_job_group + work.job_groups > kB;
  if (takes_a) clear_marks(params);
  const unsigned a_sets = (lines_to_measure<kA>(params) + 31) / 32, b_sets = (lines_to_measure<kB>(params) + 31) / 32;
  const unsigned a_total = takes_a * a_sets * (params.matrices[kA].batch_stride ? params.batch : 1);
  const unsigned b_total = takes_b * b_sets * (params.matrices[kB].batch_stride ? params.batch : 1);
  SUBCUBER_NO_UNROLL for (unsigned set = blockIdx.x; set < a_total + b_total; set += gridDim.x) {
    if (set < a_total) measure_lines<Plan, kA>(params, set / a_sets, set % a_sets * 32, exchange);
    else measure_lines<Plan, kB>(params, (set - a_total) / b_sets, (set - a_total) % b_sets * 32, exchange);
  }
}

}  // namespace subcuber::guard

// One pass of a CTA of 32 x 32 threads over 32 lines. A thread takes every 32nd element of one line, in any layout.
#pragma once

#include <subcuber/guard/digit_sums.cuh>

namespace subcuber::guard {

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

template <class Plan, Place kSide>
class LineSet {
  using Real = typename Plan::Real;
  static constexpr int kParts = kPartsOf<typename Plan::Acc>;

 public:
  static constexpr int kInFlight = (sizeof(Real) == 8 ? 12 : 16) / kParts;  // loads
  using Values = Vector<typename Plan::Acc, kInFlight>;

  const Lines<Plan, kSide> lines;
  const int own, start, line;  // the thread's line among the 32, its first k, and that line in the matrix

  SUBCUBER_DEVICE LineSet(const Params<Plan>& params, int batch, int first_line)
      : lines(params, batch), own(lines.run_along_k() ? threadIdx.x / 32 : threadIdx.x % 32),
        start(lines.run_along_k() ? threadIdx.x % 32 : threadIdx.x / 32), line(first_line + own) {}

  // The result is only in the threads that start at 0. `adjust(values, k)` may first change the values from k on, which
  // are 32 apart, and returns whether to go on. A line that is not wanted is not read.
  template <class Contents, class Adjust>
  SUBCUBER_DEVICE Measure measure(bool is_wanted, MeasureExchange& exchange, Adjust adjust) const {
    DigitSums<Real> sums;
    Contents contents;
    long long offset = line * lines.line_stride + start * lines.k_stride;
    int left = is_wanted && line < lines.count ? lines.length - start : 0;
    SUBCUBER_NO_UNROLL for (; left > 0; left -= 32 * kInFlight) {
      Values values;
      SUBCUBER_UNROLL for (int i = 0; i < kInFlight; ++i, offset += 32 * lines.k_stride) {
        values[i] = lines.at_offset(offset, 32 * i < left);
      }
      if (!adjust(values, lines.length - left)) break;
      const auto parts = bit_cast<Vector<Real, kParts * kInFlight>>(values);
      sums.add(parts.at), contents.add(parts.at);
    }

    exchange.tops[own][start] = sums.top;
    __syncthreads();
    unsigned top = 0;
    SUBCUBER_UNROLL for (int i = 0; i < 32; ++i) top = max(top, exchange.tops[own][i]);
    sums.raise_to(top);
    exchange.sums[own][start] = sums.sum, exchange.squares[own][start] = sums.squares;
    exchange.contents[own][start] = contents.word;
    __syncthreads();
    if (start > 0) return {};
    SUBCUBER_UNROLL for (int i = 1; i < 32; ++i) {
      sums.sum += exchange.sums[own][i], sums.squares += exchange.squares[own][i];
      contents.merge(exchange.contents[own][i]);
    }
    // A complex line is measured as a real one of twice the length. That understates how even its magnitudes are.
    Measure result = sums.as_measure(double(kParts) * lines.length, Plan::kSquaredNorm);
    contents.complete(result);
    return result;
  }
};

// Scales are needed for the padding too.
template <Place kSide, class Plan>
SUBCUBER_DEVICE int lines_to_measure(const Params<Plan>& params) {
  return !Plan::kHasScales ? line_count<kSide>(params) : kBlocksAcross<Plan, kSide> * lines_in_block<kSide>(params);
}

// Calls `visit(set, batch)` for the CTA's share of the lines. The work's groups are the sides to take: both, or one of
// them where B is packed.
template <class Plan, class Visit>
SUBCUBER_DEVICE void for_each_line_set(const Params<Plan>& params, const Work& work, Visit visit) {
  const bool takes_a = work.first_job_group == kA, takes_b = work.first_job_group + work.job_groups > kB;
  const unsigned a_sets = (lines_to_measure<kA>(params) + 31) / 32, b_sets = (lines_to_measure<kB>(params) + 31) / 32;
  const unsigned a_total = takes_a * a_sets * (params.matrices[kA].batch_stride ? params.batch : 1);
  const unsigned b_total = takes_b * b_sets * (params.matrices[kB].batch_stride ? params.batch : 1);
  SUBCUBER_NO_UNROLL for (unsigned set = blockIdx.x; set < a_total + b_total; set += gridDim.x) {
    const unsigned of_b = set - a_total;
    if (set < a_total) visit(LineSet<Plan, kA>(params, set / a_sets, set % a_sets * 32), set / a_sets);
    else visit(LineSet<Plan, kB>(params, of_b / b_sets, of_b % b_sets * 32), of_b / b_sets);
  }
}

}  // namespace subcuber::guard

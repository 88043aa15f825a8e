// One pass of a CTA of 32 x 32 threads over 32 segments of lines. A thread takes every 32nd element of one segment, in
// any layout. A segment is a whole line, unless there are too few lines to fill the GPU.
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

// The 8 lines that are then left to a CTA still fill a 32-byte sector.
constexpr int kMostSegments = 4;

// For each of the 32 segments, what each of its 32 threads found.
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
  const int width;          // how many lines the set has. Segment s belongs to line s % width
  const int segment, lane;  // the thread's segment among the 32, and its place among that segment's threads
  const int own, line;      // its line in the set, and in the matrix

  SUBCUBER_DEVICE LineSet(const Params<Plan>& params, int batch, int set, int width)
      : lines(params, batch), width(width), segment(lines.run_along_k() ? threadIdx.x / 32 : threadIdx.x % 32),
        lane(lines.run_along_k() ? threadIdx.x % 32 : threadIdx.x / 32), own(segment & (width - 1)),
        line(set * width + own) {}

  SUBCUBER_DEVICE bool is_in_first_segment() const { return segment < width; }
  SUBCUBER_DEVICE bool leads_line() const { return is_in_first_segment() && lane == 0; }

  // The result is only in the threads that lead a line. `adjust(values, k)` may first change the values from k on, which
  // are 32 apart, and returns whether to go on. A line that is not wanted is not read.
  template <class Contents, class Adjust>
  SUBCUBER_DEVICE Measure measure(bool is_wanted, MeasureExchange& exchange, Adjust adjust) const {
    DigitSums<Real> sums;
    Contents contents;
    const int start = boundary(segment - own) + lane, stop = min(boundary(segment - own + width), unsigned(lines.length));
    long long offset = line * lines.line_stride + start * lines.k_stride;
    int left = is_wanted && line < lines.count ? stop - start : 0;
    SUBCUBER_NO_UNROLL for (; left > 0; left -= 32 * kInFlight) {
      Values values;
      SUBCUBER_UNROLL for (int i = 0; i < kInFlight; ++i, offset += 32 * lines.k_stride) {
        values[i] = lines.at_offset(offset, 32 * i < left);
      }
      if (!adjust(values, stop - left)) break;
      const auto parts = bit_cast<Vector<Real, kParts * kInFlight>>(values);
      sums.add(parts.at), contents.add(parts.at);
    }

    exchange.tops[segment][lane] = sums.top;
    __syncthreads();
    if (width < 32) {  // the first segment gets each lane's largest, so that outliers do not depend on the width
      if (!is_in_first_segment()) atomicMax(&exchange.tops[own][lane], sums.top);
      __syncthreads();
    }
    unsigned top = 0;
    SUBCUBER_UNROLL for (int i = 0; i < 32; ++i) top = max(top, exchange.tops[own][i]);
    sums.raise_to(top);
    exchange.sums[segment][lane] = sums.sum, exchange.squares[segment][lane] = sums.squares;
    exchange.contents[segment][lane] = contents.word;
    __syncthreads();
    if (!leads_line()) return {};
    sums.sum = sums.squares = 0, contents = {};
    SUBCUBER_NO_UNROLL for (int each = own; each < 32; each += width) {
      SUBCUBER_UNROLL for (int i = 0; i < 32; ++i) {
        sums.sum += exchange.sums[each][i], sums.squares += exchange.squares[each][i];
        contents.merge(exchange.contents[each][i]);
      }
    }
    // A complex line is measured as a real one of twice the length. That understates how even its magnitudes are.
    Measure result = sums.as_measure(double(kParts) * lines.length, Plan::kSquaredNorm);
    contents.complete(result);
    return result;
  }

 private:
  // The k that ends so many 32nds of a line. It is a multiple of 32, so a lane has the same elements at every width.
  SUBCUBER_DEVICE unsigned boundary(int share) const { return (lines.length + 31u) / 32 * share / 32 * 32; }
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
  unsigned a_sets = (lines_to_measure<kA>(params) + 31) / 32, b_sets = (lines_to_measure<kB>(params) + 31) / 32;
  unsigned a_total = takes_a * a_sets * (params.matrices[kA].batch_stride ? params.batch : 1);
  unsigned b_total = takes_b * b_sets * (params.matrices[kB].batch_stride ? params.batch : 1);
  int width = 32;
  for (; width > 32 / kMostSegments && a_total + b_total <= gridDim.x / 2; width /= 2) {
    a_sets *= 2, b_sets *= 2, a_total *= 2, b_total *= 2;
  }
  SUBCUBER_NO_UNROLL for (unsigned set = blockIdx.x; set < a_total + b_total; set += gridDim.x) {
    const unsigned of_b = set - a_total;
    if (set < a_total) visit(LineSet<Plan, kA>(params, set / a_sets, set % a_sets, width), set / a_sets);
    else visit(LineSet<Plan, kB>(params, of_b / b_sets, of_b % b_sets, width), of_b / b_sets);
  }
}

}  // namespace subcuber::guard

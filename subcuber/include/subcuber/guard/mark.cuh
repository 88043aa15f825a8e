// Marks the lines that the fast kernel cannot be trusted with. The set is the same in whatever order threads run.
#pragma once

#include <subcuber/guard/cosine.cuh>

namespace subcuber::guard {

template <Place kSide, class Plan>
SUBCUBER_DEVICE void mark_line(const Params<Plan>& params, int batch, int line) {
  const Marks own = marks<kSide>(params, batch);
  if (__ldcg(own.flags + line) || atomicExch(own.flags + line, 1)) return;
  own.list[atomicAdd(own.count, 1)] = line;
  atomicAdd(&status(params)->marked, static_cast<unsigned long long>(line_count<kSide == kA ? kB : kA>(params)));
}

// The base-2 logarithm of a line's own norm.
SUBCUBER_DEVICE float size_of(const Measure& measure) { return log2f(measure.norm) - measure.exponent; }

// Marks the lines that could not be scaled, those above `largest_size`, and the fringe, which lies past the last block.
template <Place kSide, class Plan>
SUBCUBER_DEVICE void mark_by_measure(const Params<Plan>& params, int batch, unsigned first, unsigned step,
                                     float largest_size) {
  for (unsigned line = first; line < line_count<kSide>(params); line += step) {
    const Measure measure = measure_of<kSide>(params, batch, line);
    if (Plan::kTakesOutliers && measure.outliers) status(params)->has_outliers = 1;
    const bool is_fringe = line >= kBlocksAcross<Plan, kSide> * lines_in_block<kSide>(params);
    if (is_fringe || (isfinite(measure.angle) ? size_of(measure) > largest_size : measure.angle > 0)) {
      mark_line<kSide>(params, batch, line);
    }
  }
}

// Of each pair that failed, marks the line that failed with the larger share of its partners. So one hostile column
// marks itself, and not every row. A warp takes 32 rows by 32 columns at a time.
template <class Plan>
SUBCUBER_DEVICE void mark_failures(const Params<Plan>& params) {
  const Matrix& bits = params.matrices[Plan::kFailures];
  const long long m = line_count<kA>(params), n = line_count<kB>(params);
  const unsigned lane = threadIdx.x % 32, warps = blockDim.x / 32, squares = bits.rows / 32 * bits.cols;
  for (unsigned i = blockIdx.x * warps + threadIdx.x / 32; i < squares * params.batch; i += gridDim.x * warps) {
    const int batch = i / squares, row = i % squares / bits.cols * 32 + lane, word = i % bits.cols,
              col = word * 32 + lane;
    const unsigned failed =
        static_cast<const unsigned*>(bits.data)[batch * bits.batch_stride + row * bits.row_stride + word];
    if (!__any_sync(~0u, failed)) continue;
    const long long row_share = failed ? marks<kA>(params, batch).failures[row] * m : 0;
    const int col_failures = col < n ? marks<kB>(params, batch).failures[col] : 0;
    unsigned blames_cols = 0;
    SUBCUBER_UNROLL for (int bit = 0; bit < 32; ++bit) {
      if (__shfl_sync(~0u, col_failures, bit) * n > row_share) blames_cols |= 1u << bit;
    }
    if (failed & ~blames_cols) mark_line<kA>(params, batch, row);
    if (__reduce_or_sync(~0u, failed & blames_cols) >> lane & 1) mark_line<kB>(params, batch, col);
  }
}

template <class Plan>
SUBCUBER_DEVICE void mark(const Params<Plan>& params, const Work&) {
  // The CTAs share out the batch; where it is short, several share an entry.
  const unsigned sharers = max(gridDim.x / params.batch, 1u), first = blockIdx.x % sharers * blockDim.x;
  const unsigned longer = max(line_count<kA>(params), line_count<kB>(params)), teams = gridDim.x / sharers;
  for (unsigned batch = blockIdx.x / sharers; batch < params.batch && first < longer; batch += teams) {
    float largest_row = infinity(), largest_col = largest_row;
    if constexpr (Plan::kHasScales) {
      // A scheme's rounding error goes by the lines' norms, even where the element itself is small. If that of the
      // largest row and column could overflow C, each side gives up half of the excess.
      const double error = Plan::kRowConstant * (Plan::kRoundoff + params.matrices[kA].cols * Plan::kScalarRoundoff);
      const auto size = [](const Measure& measure) { return size_of(measure); };
      largest_row = largest_over_lines<kA>(params, batch, 1, size);
      largest_col = largest_over_lines<kB>(params, batch, 1, size);
      const float excess = largest_row + largest_col - float(log2(Plan::kLargestResult) - log2(error));
      largest_row -= excess / 2, largest_col -= excess / 2;
    }
    mark_by_measure<kA>(params, batch, first + threadIdx.x, sharers * blockDim.x, largest_row);
    mark_by_measure<kB>(params, batch, first + threadIdx.x, sharers * blockDim.x, largest_col);
  }
  if constexpr (Plan::kChecksPairs) {
    if (status(params)->has_doubt) mark_failures(params);
  }
}

}  // namespace subcuber::guard

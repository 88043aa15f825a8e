// Where A's column is far smaller than B's row at the same k, or the reverse, powers of two even them out. That changes no
// product, and each line's digits then go to the elements that matter. It runs only if some pair of lines is in doubt.
#pragma once

#include <subcuber/guard/cosine.cuh>

namespace subcuber::guard {

constexpr int kNoSize = -(1 << 30), kLinesInFlight = 8;

// Raises `sizes`, for 32 values of k, to the exponents that the elements of 256 lines have once those are scaled.
template <Place kSide, class Plan>
SUBCUBER_DEVICE void raise_sizes(const Params<Plan>& params, int batch, int first_line, int first_k, int* sizes) {
  using Real = typename Plan::Real;
  const Lines<Plan, kSide> lines(params, batch);
  if (first_line >= lines.count || (batch && !params.matrices[kSide].batch_stride)) return;
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, k = lines.run_along_k() ? lane : warp;
  int largest = kNoSize;
  SUBCUBER_UNROLL for (int i = 0; i < kLinesInFlight; ++i) {
    const int line = first_line + 32 * i + (lines.run_along_k() ? warp : lane);
    const auto x = lines.at(line, first_k + k);
    const Measure measure = measure_of<kSide>(params, batch, line);
    const int size = int(high_word(x) >> kExponentShift<Real>) - kExponentBias<Real> + measure.exponent;
    largest = max(largest, (high_word(x) != 0) & isfinite(measure.angle) & !is_outlier(x, measure) ? size : kNoSize);
  }
  if (largest > kNoSize) atomicMax(sizes + k, largest);
}

template <class Plan>
SUBCUBER_DEVICE void equilibrate(const Params<Plan>& params, const Work&) {
  __shared__ int sizes[2][32];
  if (!has_wide_angles(params)) return;
  const int length = params.matrices[kA].cols, longer = max(line_count<kA>(params), line_count<kB>(params));
  const int lane = threadIdx.x % 32;
  // This is a quarter of a scaled line's RMS. Most data reaches it on both sides within the first lines.
  const int usual = (ilogb(Plan::kSquaredNorm / (double(kPartsOf<typename Plan::Acc>) * length)) >> 1) - 2;
  SUBCUBER_NO_UNROLL for (unsigned first_k = 32 * blockIdx.x; first_k < length; first_k += 32 * gridDim.x) {
    const auto is_even = [&] { return first_k + lane >= length || min(sizes[kA][lane], sizes[kB][lane]) >= usual; };
    __syncthreads();
    if (threadIdx.x < 32) sizes[kA][lane] = sizes[kB][lane] = kNoSize;
    __syncthreads();
    SUBCUBER_NO_UNROLL for (int batch = 0, line = 0; batch < params.batch && !__syncthreads_and(is_even());) {
      raise_sizes<kA>(params, batch, line, first_k, sizes[kA]);
      raise_sizes<kB>(params, batch, line, first_k, sizes[kB]);
      __syncthreads();
      if ((line += 32 * kLinesInFlight) >= longer) ++batch, line = 0;
    }
    if (threadIdx.x >= 32 || is_even() || min(sizes[kA][lane], sizes[kB][lane]) == kNoSize) continue;
    const int exponent = min(max((sizes[kB][lane] - sizes[kA][lane]) / 2, -Plan::kWidestKSpan), Plan::kWidestKSpan);
    static_cast<signed char*>(params.matrices[Plan::kKExponents].data)[first_k + lane] = exponent;
    atomicMax(&status(params)->k_span, abs(exponent));
  }
}

}  // namespace subcuber::guard

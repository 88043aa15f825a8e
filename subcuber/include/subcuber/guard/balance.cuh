// Finds the scales of a Plan that measures on the side. Lines at the same place in their blocks are summed with each
// other, and each is scaled to the norm of the first of them, unless it is near that already. So the first block never
// changes, and the products that have already run on it stay right. plan/guard.py says what each limit is for.
#pragma once

#include <subcuber/guard/state.cuh>

namespace subcuber::guard {

// A CTA of 32 x 32 threads takes 32 places, and its warps share out the strips.
template <Place kSide, class Plan>
SUBCUBER_DEVICE void balance_places(const Params<Plan>& params, int batch, int first_place) {
  constexpr int kBlocks = kBlocksAcross<Plan, kSide>;
  __shared__ float shares[kBlocks][32][32];
  const Matrix& squares = params.matrices[kSquaresOf<Plan, kSide>];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, apart = lines_in_block<kSide>(params);
  const float* own = static_cast<const float*>(squares.data) + batch * squares.batch_stride + first_place + lane;
  float sums[kBlocks] = {};
  _Pragma("unroll 4") for (int strip = warp; strip < squares.rows; strip += 32) {
    SUBCUBER_UNROLL for (int b = 0; b < kBlocks; ++b) sums[b] += __ldcg(own + strip * squares.row_stride + b * apart);
  }
  __syncthreads();
  SUBCUBER_UNROLL for (int b = 0; b < kBlocks; ++b) shares[b][warp][lane] = sums[b];
  __syncthreads();
  if (warp) return;

  const int k = params.matrices[kA].cols;
  const float least = float(Plan::kLeastRms * Plan::kLeastRms) * max(k, Plan::kLeastLength);
  bool is_trusted = true, is_scaled = false, has_scales = false;
  float first = 0, largest = 0;
  SUBCUBER_UNROLL for (int b = 0; b < kBlocks; ++b) {
    SUBCUBER_UNROLL for (int other = 1; other < 32; ++other) sums[b] += shares[b][other][lane];
    const int line = first_place + lane + b * apart;
    float scale = 0;
    if (sums[b] != 0) {
      if (first == 0) first = sums[b];
      const float size = log2f(sums[b]) / 2, gap = log2f(first) / 2 - size;
      const float room = fmaxf(floorf(log2f(Plan::kLargestResult) - size - float(kSlack)), 0);  // before it overflows
      const float exponent = fabsf(gap) <= float(Plan::kEvenGap) ? 0 : fminf(rintf(gap), room);
      is_trusted &= sums[b] >= least && sums[b] <= float(Plan::kLargestNorm * Plan::kLargestNorm) && gap - exponent <= 1;
      is_scaled |= exponent != 0;
      scale = power_of_two<float>(-int(exponent));
      largest = fmaxf(largest, sums[b]);
    }
    has_scales |= scale != 1 && line < line_count<kSide>(params);
    scales<kSide>(params, batch)[line] = scale;
  }

  Status* all = status(params);
  if (is_scaled) all->is_scaled[kSide] = 1;
  if (has_scales) all->has_scales = 1;
  // The largest row and column must not have an error that could overflow C. Of the two warps that hold them, at
  // least one sees what the other found. Floats that are not negative are ordered as their bits are.
  const unsigned top = __reduce_max_sync(~0u, __float_as_uint(largest));
  if (lane == 0) {
    atomicMax(all->largest + kSide, top);
    __threadfence();
    const float partner = __uint_as_float(atomicMax(all->largest + (kSide == kA), 0u));
    const float error = Plan::kRowConstant * (Plan::kRoundoff + k * Plan::kScalarRoundoff);
    is_trusted &= error * sqrtf(__uint_as_float(top)) * sqrtf(partner) <= float(Plan::kLargestResult);
  }
  if (!is_trusted) all->marked = 1;
}

template <class Plan>
SUBCUBER_DEVICE void balance(const Params<Plan>& params, const Work&) {
  const unsigned a_sets = params.block_m / 32, b_sets = params.block_n / 32;
  const unsigned a_total = a_sets * (params.matrices[kA].batch_stride ? params.batch : 1);
  const unsigned b_total = b_sets * (params.matrices[kB].batch_stride ? params.batch : 1);
  SUBCUBER_NO_UNROLL for (unsigned set = blockIdx.x; set < a_total + b_total; set += gridDim.x) {
    if (set < a_total) balance_places<kA>(params, set / a_sets, set % a_sets * 32);
    else balance_places<kB>(params, (set - a_total) / b_sets, (set - a_total) % b_sets * 32);
  }
}

}  // namespace subcuber::guard

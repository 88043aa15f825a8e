// When an element of C may be left to the fast kernel. docs/internals.md derives these limits.
//
// The digits that lines lose cost in proportion to their norms, while a classical product's bound is in proportion to
// the dot product of their magnitudes. So the cosine between the two lines' magnitudes must not be too small.
#pragma once

#include <subcuber/guard/state.cuh>

namespace subcuber::guard {

constexpr int kSampleRun = 32, kSamplePeriod = 128;  // of each period of k, one run is sampled

template <class Plan>
class CosineLimits {
 public:
  SUBCUBER_DEVICE explicit CosineLimits(const Params<Plan>& params) : k_(params.matrices[kA].cols) {
    const float roundoffs = float(Plan::kRoundoffsPerTerm) * k_ + float(Plan::kSpareRoundoffs);
    needed_ = roundoffs > 0 ? fminf(float(Plan::kLoss) * sqrtf(k_) / roundoffs, 2) : 2;
  }

  // The angle between two lines is at most the sum of their angles. Up to this sum, they need no check.
  SUBCUBER_DEVICE float clear_angle() const {
    return acosf(fminf(fmaxf(needed_, Plan::kLeastCosine), 1)) - float(kSlack);
  }

  SUBCUBER_DEVICE bool is_in_doubt(const Measure& row, const Measure& col) const {
    return row.angle + col.angle > clear_angle() && (row.traits | col.traits) & kLosesDigits;
  }

  // A sampled magnitude is a whole number of these steps in the line's norm, rounded down.
  SUBCUBER_DEVICE float steps() const { return Plan::kMagnitudeSteps * sqrtf(k_) * float(1 - kSlack); }

  // A pair fails unless the dot product of its samples is larger. The sample alone must show what the bound needs.
  SUBCUBER_DEVICE unsigned least_sample_product() const {
    const float cosine = fmaxf(needed_, Plan::kLeastCosine * kSampleRun / kSamplePeriod);
    return cosine * Plan::kMagnitudeSteps * Plan::kMagnitudeSteps * k_;
  }

 private:
  float k_, needed_;
};

// The largest `value(measure)` among one side's scaled lines, in `entries` entries of the batch. Every thread of the
// CTA must call it, and gets the result.
template <Place kSide, class Plan, class Value>
SUBCUBER_DEVICE float largest_over_lines(const Params<Plan>& params, int first_entry, int entries, Value value) {
  __shared__ float of_warps[32];
  const Measure* all = measures<kSide>(params, first_entry);
  const size_t count = size_t(line_count<kSide>(params)) * (params.matrices[kSide].batch_stride ? entries : 1);
  float largest = -infinity();
  _Pragma("unroll 4") for (size_t i = threadIdx.x; i < count; i += blockDim.x) {
    const Measure measure = all[i];
    if (isfinite(measure.angle)) largest = fmaxf(largest, value(measure));
  }
  const auto over_warp = [](float own) {
    SUBCUBER_UNROLL for (int bit = 1; bit < 32; bit *= 2) own = fmaxf(own, __shfl_xor_sync(~0u, own, bit));
    return own;
  };
  largest = over_warp(largest);
  __syncthreads();
  of_warps[threadIdx.x / 32] = largest;
  __syncthreads();
  return over_warp(of_warps[threadIdx.x % (blockDim.x / 32)]);
}

// Whether the widest angles of the two sides leave any doubt. Every thread of the CTA must call it.
template <class Plan>
SUBCUBER_DEVICE bool has_wide_angles(const Params<Plan>& params) {
  const auto angle = [](const Measure& measure) { return measure.angle; };
  const auto lossy = [](const Measure& measure) { return measure.traits & kLosesDigits ? measure.angle : -infinity(); };
  const float clear = CosineLimits<Plan>(params).clear_angle();
  const float rows = largest_over_lines<kA>(params, 0, params.batch, angle);
  const float cols = largest_over_lines<kB>(params, 0, params.batch, angle);
  return rows + cols > clear && (largest_over_lines<kA>(params, 0, params.batch, lossy) + cols > clear ||
                                 rows + largest_over_lines<kB>(params, 0, params.batch, lossy) > clear);
}

}  // namespace subcuber::guard

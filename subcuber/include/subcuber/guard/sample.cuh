// Decides whether any pair of lines is in doubt. If so, it stores a quarter of each line's magnitudes as bytes, for
// pair.cuh to multiply. On usual data there is no doubt, and this launch and that one end at once.
#pragma once

#include <subcuber/guard/cosine.cuh>
#include <subcuber/residues/storage.cuh>

namespace subcuber::guard {

// A warp stores 8 lines by 16 samples at a time. A complex line has all its real parts first, and then the imaginary.
template <Place kSide, class Plan>
SUBCUBER_DEVICE void store_magnitudes(const Params<Plan>& params, float steps) {
  const Matrix& target = params.matrices[kSide == kA ? Plan::kAMagnitudes : Plan::kBMagnitudes];
  const unsigned sets = (kSide == kA ? target.rows : target.cols) / 8, depth = kSide == kA ? target.cols : target.rows;
  constexpr int kParts = kPartsOf<typename Plan::Acc>;
  const unsigned runs = depth / kParts / 16, total = sets * runs * (target.batch_stride ? params.batch : 1);
  const unsigned lane = threadIdx.x % 32, warps = blockDim.x / 32;
  _Pragma("unroll 2") for (unsigned i = blockIdx.x * warps + threadIdx.x / 32; i < total; i += gridDim.x * warps) {
    const unsigned batch = i / (sets * runs), within = i % (sets * runs);
    const Lines<Plan, kSide> lines(params, batch);
    const int line = (lines.run_along_k() ? within / runs : within % sets) * 8 + lane / 4;
    const int sample = (lines.run_along_k() ? within % runs : within / sets) * 16 + lane % 4 * 4;
    // The run moves on within each period, so that no pattern of that period can hide from the sample.
    const long long period = sample / kSampleRun;
    const long long k = period * kSamplePeriod + period * kSampleRun % kSamplePeriod + sample % kSampleRun;
    const Measure measure = measure_of<kSide>(params, batch, line);
    const float to_steps = steps / measure.norm;
    unsigned bytes[kParts] = {};
    const auto exponents = k_exponents<4>(params, k < lines.length ? k : 0);
    SUBCUBER_UNROLL for (int e = 0; e < 4; ++e) {
      const auto x = lines.at(line, k + e);
      const auto parts = bit_cast<Vector<typename Plan::Real, kParts>>(x);
      SUBCUBER_UNROLL for (int part = 0; part < kParts; ++part) {
        const float size = fabs(parts[part]) * encoding_scale<kSide, Plan>(x, measure, exponents[e]);
        bytes[part] |= unsigned(fminf(size * to_steps, 255)) << 8 * e;
      }
    }
    auto* entry = static_cast<unsigned char*>(target.data) + batch * target.batch_stride;
    SUBCUBER_UNROLL for (int part = 0; part < kParts; ++part) {
      const size_t offset = residues::chunked_offset(line, sample + part * (depth / kParts), depth);
      *reinterpret_cast<unsigned*>(entry + offset) = bytes[part];
    }
  }
}

// Two lines with angles up to `even_angle`, or that lose no digits, are never in doubt. Listing the other rows first puts
// a few scattered ones into a few tiles of the pairs' product, which can then skip the rest. The order changes no mark.
template <class Plan>
SUBCUBER_DEVICE void order_rows(const Params<Plan>& params, float even_angle) {
  const size_t m = line_count<kA>(params), threads = size_t(gridDim.x) * blockDim.x;
  for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < m * params.batch; i += threads) {
    const int batch = i / m, row = i % m;
    const Marks own = marks<kA>(params, batch);
    const Measure measure = measure_of<kA>(params, batch, row);
    const bool is_even = measure.angle <= even_angle || !(measure.traits & kLosesDigits);
    // A warp's rows take their places together, so that they stay neighbours.
    const unsigned alike = __match_any_sync(__activemask(), 2 * batch + is_even), lane = threadIdx.x % 32;
    const int leader = __ffs(alike) - 1, count = __popc(alike);
    const int taken = __shfl_sync(alike, lane == leader ? atomicAdd(own.ends + is_even, count) : 0, leader);
    own.order[(is_even ? m - taken - count : taken) + __popc(alike & ((1u << lane) - 1))] = row;
  }
}

template <class Plan>
SUBCUBER_DEVICE void sample(const Params<Plan>& params, const Work&) {
  if (!has_wide_angles(params)) return;
  const CosineLimits<Plan> limits(params);
  if (blockIdx.x + threadIdx.x == 0) status(params)->has_doubt = 1;
  order_rows(params, limits.clear_angle() / 2);
  store_magnitudes<kA>(params, limits.steps());
  store_magnitudes<kB>(params, limits.steps());
}

}  // namespace subcuber::guard

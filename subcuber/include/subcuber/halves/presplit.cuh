// The launch that splits one operand ahead of the product, in one pass. A scheme's sums are made first, in f32.
#pragma once

#include <subcuber/guard/scaling.cuh>
#include <subcuber/halves/tiling.cuh>

namespace subcuber::halves {

// A CTA takes one chunk of a slab, and a lane 16 neighbours along k.
template <class Plan>
SUBCUBER_DEVICE Vector<float, 16> load_stretch(const Params<Plan>& params, int batch, Corner at) {
  using Element = typename Plan::Element;
  constexpr Place kSide = Plan::kPresplit;
  constexpr int kLength = 16 / sizeof(Element);
  const Coord first = kSide == kA ? Coord{at.line, at.k} : Coord{at.k, at.line};
  const Cursor<Plan, kSide, kSide == kA> cursor(params.matrices[kSide], batch, first);
  Vector<Vector<Element, kLength>, 4> loaded;
  SUBCUBER_UNROLL for (int i = 0; i < 4; ++i) {
    loaded[i] = (cursor + (kSide == kA ? Coord{0, i * kLength} : Coord{i * kLength, 0})).template fetch<kLength>();
  }
  const auto values = bit_cast<Vector<float, 16>>(loaded);
  if constexpr (Plan::kHasScales) return guard::scaled<kSide, true>(params, batch, first, values);
  else return values;
}

template <bool kIsComplex>
SUBCUBER_DEVICE unsigned loss_and_traits(const Vector<float, 16>& x, Scale scale, int k) {
  float lost = 0;
  int counts[2] = {};
  bool has_fraction = false;
  SUBCUBER_UNROLL for (int i = 0; i < 16; ++i) {
    add_loss(lost, x[i], scale.down);
    counts[kIsComplex && i % 2] += x[i] != 0;
    // Adding 2^23 rounds to a whole number. From there on, every float is one.
    const float size = fminf(fabsf(x[i]), 0x1p23f);
    has_fraction |= __fadd_rn(size, 0x1p23f) - 0x1p23f != size;
  }
  const int count = counts[0] + counts[1];
  unsigned own = (count > 0) * kHasOne | (count > 1) * kHasSeveral | has_fraction * kHasFraction |
                 (counts[0] > 0) * kHasReal | (counts[1] > 0) * kHasImag;
  if (lost) {
    const float limit = scale.down * tiny_share(k);
    SUBCUBER_UNROLL for (int i = 0; i < 16; ++i) own |= is_tiny(x[i], limit) * kHasTiny;
  }
  const unsigned traits = over_quad(own, [](unsigned a, unsigned b) { return joined_traits(a, b); });
  return (__float_as_uint(quad_sum(lost)) + kAllTraits) & ~kAllTraits | traits;
}

// Lines of like size share the largest one's scale, which saves the product a multiplication for each sum. Returns that
// line's size, or else 0. The scale must be from 2^-48 to 2^13, so that its product with a row's is exact.
template <int kWarps>
SUBCUBER_DEVICE float shared_size(float largest) {
  __shared__ unsigned of_warps[kWarps];
  of_warps[threadIdx.x / 32] = __reduce_max_sync(~0u, __float_as_uint(largest));
  __syncthreads();
  const float size = __uint_as_float(__reduce_max_sync(~0u, of_warps[threadIdx.x % 32 % kWarps]));
  const bool is_alike = __syncthreads_and(largest == 0 || 16 * largest >= size);
  return !is_alike ? 0 : size == 0 ? 1 : size >= 0x1p-34f && size < 0x1p28f ? size : 0;
}

// A complex operand is stored as its conjugate, so that a plain dot product with it is the real part.
template <class Plan>
SUBCUBER_DEVICE void store_stretch(const Params<Plan>& params, Slab<Plan> chunk, int position, const Vector<float, 16>& x) {
  using Tiles = Tiling<Plan>;
  float largest = 0;
  SUBCUBER_UNROLL for (int i = 0; i < 16; ++i) largest = fmaxf(largest, fabsf(x[i]));
  const float shared = shared_size<Plan::kWidth / 8>(largest = quad_max(largest));
  const Scale scale(shared ? shared : largest);
  const float up_odd = Tiles::kParts == 2 && !conjugates<Plan::kPresplit>(params) ? -scale.up : scale.up;
  const int step = threadIdx.x % 4;
  uint4* pieces = reinterpret_cast<uint4*>(chunk.halves) + 4 * step * Plan::kWidth + Tiles::mma_column(position);
  SUBCUBER_UNROLL for (int piece = 0; piece < 2; ++piece) {
    Vector<unsigned, 4> high, low;
    SUBCUBER_UNROLL for (int i = 0; i < 4; ++i) {
      split(x[8 * piece + 2 * i] * scale.up, x[8 * piece + 2 * i + 1] * up_odd, high[i], low[i]);
    }
    pieces[piece * Plan::kWidth] = bit_cast<uint4>(high), pieces[(piece + 2) * Plan::kWidth] = bit_cast<uint4>(low);
  }
  const unsigned facts = Plan::kChecks ? loss_and_traits<Tiles::kParts == 2>(x, scale, params.matrices[kB].rows) : 0;
  const unsigned own = __float_as_uint(largest ? Scale(largest).down : 0);
  const unsigned word = step ? facts : own | (shared ? __float_as_uint(scale.down) >> 23 : 0);
  if (step < 2) reinterpret_cast<unsigned*>(chunk.scales)[step * Plan::kWidth + position] = word;
}

// Jobs vary fastest, so that the blocks which a scheme's sums share come from L2.
template <class Plan>
SUBCUBER_DEVICE void presplit(const Params<Plan>& params, const Work& work) {
  using Tiles = Tiling<Plan>;
  const auto tables = Plan::tables();
  const Range jobs = tables.job_groups[work.first_job_group].jobs;
  const unsigned slabs = Tiles::block(params).col / Plan::kWidth, chunks = Tiles::chunks(params);
  const unsigned in_batch = Plan::kProducts * slabs * chunks;
  const unsigned total = in_batch * (params.matrices[Plan::kHalves].batch_stride ? params.batch : 1);
  SUBCUBER_NO_UNROLL for (unsigned number = blockIdx.x; number < total; number += gridDim.x) {
    const unsigned batch = number / in_batch, in_job = number % in_batch / Plan::kProducts, chunk = in_job / slabs;
    const Job& job = tables.jobs[jobs.first + number % Plan::kProducts];
    const int position = in_job % slabs * Plan::kWidth + threadIdx.x / 4;
    const int k = chunk * Tiles::kTileK + threadIdx.x % 4 * (Tiles::kTileK / 4);
    const auto term = [&](int t) {
      const Corner corner = corner_of<Plan::kPresplit>(params, tables.terms[t].source);
      return load_stretch(params, batch, {corner.line + Tiles::column(position), corner.k + k});
    };
    Vector<float, 16> x = term(job.terms.first);
    if constexpr (!Plan::kChecks) {
      x = tables.terms[job.terms.first].coefficient * x;
      for (int t = job.terms.first + 1; t < job.terms.end; ++t) x = x + tables.terms[t].coefficient * term(t);
    }
    store_stretch(params, Slab<Plan>(params, batch, job.target, position) + chunk, threadIdx.x / 4, x);
  }
}

}  // namespace subcuber::halves

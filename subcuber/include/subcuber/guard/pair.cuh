// Multiplies the sampled magnitudes, which bounds each pair's cosine from below. It leaves a bit for each pair that
// fails, and for each line the number of partners that it failed with. A complex pair must pass for both parts of its
// element, but for a part with no terms, which is exactly zero.
#pragma once

#include <subcuber/guard/cosine.cuh>
#include <subcuber/residues/mma_loop.cuh>

namespace subcuber::guard {

using PairLoop = residues::MmaLoop<3>;

// `rows` are those of the tile, and `failed` has a bit for each of the thread's accumulators.
template <class Plan>
SUBCUBER_DEVICE void record_failures(const Params<Plan>& params, int batch, const int* rows, int first_col,
                                     unsigned long long failed) {
  const Matrix& bits = params.matrices[Plan::kFailures];
  const int lane = threadIdx.x % 32;
  SUBCUBER_UNROLL for (int half = 0; half < 2 * PairLoop::kPatches; ++half) {
    const Coord patch = PairLoop::patch_origin(half / 2);
    const Coord at{rows[patch.row + half % 2 * 8 + lane / 4], first_col + patch.col};
    unsigned word = 0;
    SUBCUBER_UNROLL for (int quad = 0; quad < 4; ++quad) {
      word |= unsigned(failed >> (half / 2 * 16 + 4 * quad + half % 2 * 2) & 3) << (8 * quad + lane % 4 * 2);
    }
    word |= __shfl_xor_sync(~0u, word, 1), word |= __shfl_xor_sync(~0u, word, 2);
    if (lane % 4 == 0) {
      static_cast<unsigned*>(bits.data)[batch * bits.batch_stride + at.row * bits.row_stride + at.col / 32] = word;
      if (word) atomicAdd(marks<kA>(params, batch).failures + at.row, __popc(word));
    }
  }
  if (!__any_sync(~0u, failed != 0)) return;
  SUBCUBER_UNROLL for (int own = 0; own < 8; ++own) {
    int count = __popcll(failed & 0x0005000500050005ull << (own / 2 * 4 + own % 2));  // one column's eight rows
    SUBCUBER_UNROLL for (int bit = 4; bit < 32; bit *= 2) count += __shfl_xor_sync(~0u, count, bit);
    const int col = first_col + PairLoop::patch_origin(0).col + residues::in_patch(lane, own / 2 * 4 + own % 2).col;
    if (lane < 4 && count) atomicAdd(marks<kB>(params, batch).failures + col, count);
  }
}

template <class Plan>
SUBCUBER_DEVICE void pair(const Params<Plan>& params, const Work&) {
  if (!status(params)->has_doubt) return;
  constexpr int kSide = residues::kChunkSide;
  constexpr int kParts = kPartsOf<typename Plan::Acc>;
  __shared__ Measure lines[2][kSide];
  __shared__ int own_rows[kSide];
  const CosineLimits<Plan> limits(params);
  const Matrix &a = params.matrices[Plan::kAMagnitudes], &b = params.matrices[Plan::kBMagnitudes];
  const unsigned rows = a.rows / kSide, cols = b.cols / kSide;
  SUBCUBER_NO_UNROLL for (unsigned i = blockIdx.x; i < rows * cols * params.batch; i += gridDim.x) {
    const int batch = i / (rows * cols), own = threadIdx.x % kSide;
    const Coord tile{int(i / cols % rows * kSide), int(i % cols * kSide)};
    const bool is_row = threadIdx.x < kSide;
    int line = own + (is_row ? tile.row : tile.col);
    if (is_row && line < line_count<kA>(params)) line = marks<kA>(params, batch).order[line];
    Measure measure = is_row ? measure_of<kA>(params, batch, line) : measure_of<kB>(params, batch, line);
    if (!isfinite(measure.angle) || line >= (is_row ? line_count<kA>(params) : line_count<kB>(params))) {
      measure.angle = -infinity();
    }
    __syncthreads();  // the tile before may still be recording its rows
    lines[!is_row][own] = measure;
    if (is_row) own_rows[own] = line;
    __syncthreads();

    // A bit for each of the thread's pairs that passes `test`.
    const auto pairs_where = [&](auto test) SUBCUBER_INLINE {
      unsigned long long bits = 0;
      SUBCUBER_UNROLL for (int e = 0; e < PairLoop::kAccumulators; ++e) {
        const Coord at = PairLoop::patch_origin(e / 16) + residues::in_patch(threadIdx.x % 32, e % 16);
        if (test(lines[0][at.row], lines[1][at.col])) bits |= 1ull << e;
      }
      return bits;
    };
    const auto in_doubt = pairs_where([&](const Measure& row, const Measure& col) { return limits.is_in_doubt(row, col); });
    const int chunks = a.cols / kSide / kParts;
    const auto start = [&](const Matrix& matrix, long long first_line, int part) {
      const auto* entry = static_cast<const unsigned char*>(matrix.data) + batch * matrix.batch_stride;
      return entry + first_line * a.cols + size_t(part) * chunks * residues::kChunkBytes;
    };

    unsigned long long failed = 0;
    SUBCUBER_NO_UNROLL for (int part = 0; part < kParts && __syncthreads_or(in_doubt != 0); ++part) {
      unsigned products[PairLoop::kAccumulators] = {};  // one that wraps around only gets smaller
      unsigned long long unproved = 0;
      SUBCUBER_NO_UNROLL for (int a_part = 0; a_part < kParts; ++a_part) {
        const int b_part = a_part ^ part;
        const auto meet = [&](const Measure& row, const Measure& col) {
          return row.traits >> a_part & col.traits >> b_part & 1;
        };
        const auto with_terms = kParts == 1 ? in_doubt : in_doubt & pairs_where(meet);
        if (kParts > 1 && !__syncthreads_or(with_terms != 0)) continue;
        unproved |= with_terms;
        unsigned pieces[PairLoop::kPieces];
        SUBCUBER_UNROLL for (int piece = 0; piece < PairLoop::kPieces; ++piece) {
          const int row = own_rows[PairLoop::line_of(piece)];
          pieces[piece] = residues::chunked_offset(row, PairLoop::k_of_pieces(), a.cols) / 16;
        }
        const auto offset_in_a = [&](int piece) { return size_t(pieces[piece]) * 16; };
        PairLoop::add_product(products, start(a, 0, a_part), start(b, tile.col, b_part), chunks, offset_in_a);
      }
      SUBCUBER_UNROLL for (int e = 0; e < PairLoop::kAccumulators; ++e) {
        if (products[e] > limits.least_sample_product()) unproved &= ~(1ull << e);
      }
      failed |= unproved;
    }
    record_failures(params, batch, own_rows, tile.col, failed);
  }
}

}  // namespace subcuber::guard

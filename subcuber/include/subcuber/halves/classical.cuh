// A classical f32 product of one of guard/fma_product.cuh's tiles, on Hopper's f64 tensor cores. They are faster than its
// FFMA units, and every product of two f32 is exact in them.
#pragma once

#include <subcuber/guard/fma_product.cuh>
#include <subcuber/halves/chunk.cuh>
#include <subcuber/halves/warpgroup.cuh>

namespace subcuber::halves {

// A warpgroup takes the tile, and a warp all its rows and two squares across.
template <class Plan>
class WideProduct {
  using Acc = typename Plan::Acc;
  static constexpr int kParts = kPartsOf<Acc>, kHeight = guard::kMarkedLines<Acc>, kDown = kHeight / kSquare;
  using RowChunk = Chunk<Plan, Plan::kStreamed, kHeight>;
  using ColumnChunk = Chunk<Plan, Plan::kPresplit, guard::kOtherLines>;
  static constexpr int kStageBytes = RowChunk::kBytes + ColumnChunk::kBytes, kTileK = RowChunk::kTileK;

 public:
  // `visit` gets each 2 x 2 elements of the tile from `first` on, by rows, and the place of the first in that tile.
  template <class Visit>
  SUBCUBER_DEVICE static void multiply(const Params<Plan>& params, int batch, Coord first, Range ks, Visit visit) {
    extern __shared__ __align__(1024) char shared[];
    const typename RowChunk::Source rows(params, batch);
    const typename ColumnChunk::Source columns(params, batch);
    const unsigned thread = threadIdx.x % 128;
    double sums[kDown][2][kParts][2][4] = {};
    const auto stage_of = [&](int k) { return shared + (threadIdx.x / 128 * 2 + unsigned(k) / kTileK % 2) * kStageBytes; };
    SUBCUBER_NO_UNROLL for (int next = ks.first; next < ks.end + kTileK; next += kTileK) {
      asm volatile("cp.async.wait_all;" ::: "memory");
      sync_warpgroup(threadIdx.x);
      if (next < ks.end) {
        char* stage = stage_of(next);
        RowChunk::template copy<guard::kRepairThreads>(rows, {first.row, next}, stage, thread);
        ColumnChunk::template copy<guard::kRepairThreads>(columns, {first.col, next}, stage + RowChunk::kBytes, thread);
      }
      if (next > ks.first) add_chunk(params, stage_of(next - kTileK), rows.run_along_k(), columns.run_along_k(), sums);
    }

    // Through local memory, so that the stores can be a loop.
    Vector<Acc, 4> results[4 * kDown];
    SUBCUBER_UNROLL for (int i = 0; i < 4 * kDown; ++i) {
      Vector<float, 4 * kParts> rounded;
      SUBCUBER_UNROLL for (int e = 0; e < 4 * kParts; ++e) {
        rounded[e] = sums[i / 4][i / 2 % 2][e % kParts][e / kParts % 2][e / kParts / 2 * 2 + i % 2];
      }
      results[i] = bit_cast<Vector<Acc, 4>>(rounded);
    }
    const int warp = thread / 32, lane = thread % 32;
    SUBCUBER_NO_UNROLL for (int i = 0; i < 4 * kDown; ++i) {
      visit(Coord{i / 4 * kSquare + lane / 4 * 2, (2 * warp + i / 2 % 2) * kSquare + lane % 4 * 4 + i % 2 * 2}, results[i]);
    }
  }

 private:
  template <class Own>
  SUBCUBER_DEVICE static void load(const char* stage, bool along_k, int square, int step, bool conjugates, double (&x)[2][2]) {
    const unsigned line = square * kSquare + threadIdx.x % 32 / 4 * 2;
    float own[2][2];
    if (along_k) Own::template load<true>(stage, line, threadIdx.x % 4, step, own[0], own[1]);
    else Own::template load<false>(stage, line, threadIdx.x % 4, step, own[0], own[1]);
    SUBCUBER_UNROLL for (int r = 0; r < 2; ++r) {
      x[r][0] = own[r][0], x[r][1] = kParts == 2 && conjugates ? -own[r][1] : own[r][1];
    }
  }

  // A square's even columns are one MMA, and its odd ones another. Complex columns are conjugated, as presplit ones are.
  SUBCUBER_DEVICE static void add_chunk(const Params<Plan>& params, const char* stage, bool rows_along_k, bool columns_along_k,
                                        double (&sums)[kDown][2][kParts][2][4]) {
    SUBCUBER_UNROLL for (int step = 0; step < kChunk / 8; ++step) {
      double x[2][2], y[2][2][2];
      SUBCUBER_UNROLL for (int j = 0; j < 2; ++j) {
        const int square = threadIdx.x / 32 % 4 * 2 + j;
        load<ColumnChunk>(stage + RowChunk::kBytes, columns_along_k, square, step, !conjugates<Plan::kPresplit>(params), y[j]);
      }
      SUBCUBER_UNROLL for (int i = 0; i < kDown; ++i) {
        load<RowChunk>(stage, rows_along_k, i, step, conjugates<Plan::kStreamed>(params), x);
        SUBCUBER_UNROLL for (int e = 0; e < 4 * kParts; ++e) {
          const double* pair = y[e / 2 % 2][e % 2];
          double* c = sums[i][e / 2 % 2][e / 4][e % 2];
          const double left = e / 4 ? with_sign_flipped_by(-1.0, pair[1]) : pair[0], right = e / 4 ? pair[0] : pair[1];
          asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
              : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
              : "d"(x[0][0]), "d"(x[1][0]), "d"(x[0][1]), "d"(x[1][1]), "d"(left), "d"(right));
        }
      }
    }
  }
};

}  // namespace subcuber::halves

// Halves on Ampere's family, by mma.m16n8k16. A tile is one slab wide, and every thread also copies.
#pragma once

#include <subcuber/halves/consumer.cuh>

namespace subcuber::halves {

template <class Plan>
struct Mma {
  using Tiles = Tiling<Plan>;
  static constexpr int kStages = Plan::kStages, kScalesAt = kStreamedBytes + Tiles::kHalvesBytes;
  static constexpr int kSquares = 2;  // between additions; with a whole slab, ptxas loads too far ahead and spills
  static constexpr int kStageBytes = kScalesAt + Tiles::kScalesBytes;

  SUBCUBER_DEVICE static void copy_slab(Slab<Plan> chunk, const char* stage) {
    const unsigned own = 16 * threadIdx.x, to = shared_address(stage) + own;
    SUBCUBER_UNROLL for (int at = 0; at < Tiles::kHalvesBytes; at += 16 * kConsumers) {
      copy_async<16>(to + kStreamedBytes + at, chunk.halves + own + at);
    }
    if (own < Tiles::kScalesBytes) copy_async<16>(to + kScalesAt, chunk.scales + own);
  }

  SUBCUBER_DEVICE static void add_products(float* sums, const unsigned (&a)[4], const unsigned* b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  }

  // One ldmatrix brings the four pieces that 8 columns have for 16 of k.
  SUBCUBER_DEVICE static void multiply_squares(const Consumer<Plan>& own, const char* halves, float* sums) {
    const unsigned lane = threadIdx.x % 32, first = shared_address(halves) + (lane / 8 * Plan::kWidth + lane % 8) * 16;
    SUBCUBER_UNROLL for (int group = 0; group < 2 * kSquares; ++group) {
      unsigned b[4][4];
      SUBCUBER_UNROLL for (int s = 0; s < 4; ++s) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(b[s][0]), "=r"(b[s][1]), "=r"(b[s][2]), "=r"(b[s][3])
                     : "r"(first + (4 * s * Plan::kWidth + 8 * group) * 16)
                     : "memory");
      }
      SUBCUBER_UNROLL for (int s = 0; s < 4; ++s) add_products(sums + 4 * group, own.low[s], b[s]);
      SUBCUBER_UNROLL for (int s = 0; s < 4; ++s) add_products(sums + 4 * group, own.high[s], b[s] + 2);
      SUBCUBER_UNROLL for (int s = 0; s < 4; ++s) add_products(sums + 4 * group, own.high[s], b[s]);
    }
  }

  SUBCUBER_DEVICE static void multiply(const Params<Plan>& params, const Item& item, char* shared) {
    const StreamedLines<Plan> lines(params, item.batch);
    const Corner rows = corner_of<Plan::kStreamed>(params, operand_of<Plan::kStreamed, Plan>(item));
    const Slab<Plan> slab(params, item.batch, operand_of<Plan::kPresplit, Plan>(item), item.origin.col);
    const int chunks = Tiles::chunks(params);
    RowTallies<Plan> tallies;
    Consumer<Plan> own(*reinterpret_cast<ColumnTallies<Plan>(*)[2]>(shared + kStages * kStageBytes), tallies, threadIdx.x);
    SUBCUBER_NO_UNROLL for (int next = 0; next < chunks + kStages - 1; ++next) {
      asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
      __syncthreads();
      if (next < chunks) {
        const char* stage = shared + next % kStages * kStageBytes;
        const Corner from{rows.line + item.origin.row, rows.k + next * Tiles::kTileK};
        StreamedChunk<Plan>::template copy<kConsumers>(lines, from, stage, threadIdx.x);
        copy_slab(slab + next, stage);
      }
      asm volatile("cp.async.commit_group;" ::: "memory");
      if (next < kStages - 1) continue;
      const char* stage = shared + (next + 1) % kStages * kStageBytes;
      own.split_rows(params, stage);
      own.tally_columns(0, stage + kScalesAt);
      const float shared_scale = own.shared_scale(stage + kScalesAt);
      SUBCUBER_UNROLL for (int part = 0; part < Tiles::kParts; ++part) {
        if (part) own.rotate_rows();
        SUBCUBER_UNROLL for (int square = 0; square < Plan::kWidth / kSquare; square += kSquares) {
          float sums[8 * kSquares] = {};
          multiply_squares(own, stage + kStreamedBytes + square * kSquare * 16, sums);
          own.add(square, part, sums, stage + kScalesAt, shared_scale);
        }
      }
    }
    __syncthreads();
    own.finish(params, item, shared);
    __syncthreads();
  }
};

template <class Plan, class Engine>
SUBCUBER_DEVICE void run_mma(const Params<Plan>& params, const Work& work) {
  extern __shared__ __align__(1024) char shared[];
  for_each_tile(params, work, [&](const Item& item) SUBCUBER_INLINE { Engine::multiply(params, item, shared); });
}

}  // namespace subcuber::halves

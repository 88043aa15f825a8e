// The f64 engine, on the tensor cores. Both operands are row-major. Its eight warps lie 2 x 4 on the tile.
//
// It computes C^T = B^T A^T, so that each 16-byte load lands in the very registers that the instruction reads:
// register moves in this loop cost a fifth of its speed.
#pragma once

#include <cute/arch/mma_sm90.hpp>

#include <subcuber/hopper/pipeline.cuh>
#include <subcuber/core/matrix_access.cuh>

namespace subcuber::hopper {

template <class Shape>
class Dmma : public Shape {
  static_assert(Shape::kTileN == 128 && Shape::kTileK == 16);
  static constexpr int kStrips = Shape::kTileM / 16;  // of 8 rows, for each warp
  static constexpr int kLineBytes = 128, kBoxBytes = 16 * kLineBytes;  // B moves as 16 x 16 boxes
  using Pair = Vector<double, 2>;

 public:
  using Pipeline = hopper::Pipeline<Shape>;
  static constexpr int kAccumulators = 8 * kStrips, kReleases = 8 * Shape::kCluster, kSideRegisters = 72, kRun = 2;
  static constexpr int kChunkBytes = Shape::kBesideJobs ? 64 : 128;

  SUBCUBER_DEVICE static Coord origin(unsigned thread) {
    return {int(thread / 128 * 8 * kStrips + thread % 4 * 2), int(thread / 32 % 4 * 32 + thread % 32 / 4 * 2)};
  }
  SUBCUBER_DEVICE static constexpr Coord run_offset(int run) { return {run / 4 * 8 + run % 2, run / 2 % 2 * 16}; }
  SUBCUBER_DEVICE static constexpr int run_index(int run, int element) { return run / 2 * 4 + run % 2 + 2 * element; }

  SUBCUBER_DEVICE static void load_stage(Pipeline& pipeline, const TmaOperand& a, const TmaOperand& b, int k) {
    pipeline.load(a, a.k + k, a.line, pipeline.a(pipeline.stage()));
    pipeline.template load_b<Shape::kTileN / 16>(b, [&](int box) { return int2{b.line + 16 * box, b.k + k}; });
  }

  SUBCUBER_DEVICE Dmma(Pipeline& pipeline, int thread) : pipeline_(pipeline), thread_(thread) {}

  SUBCUBER_DEVICE void multiply(double (&accumulators)[kAccumulators], int k_tiles, bool accumulate) {
    if (!accumulate) {
      SUBCUBER_UNROLL for (int i = 0; i < kAccumulators; ++i) accumulators[i] = 0;
    }
    // A stage is two halves of 8 k. A quad's lanes take the k pairs 0, 3, 5, 6 in the first and 1, 2, 4, 7 in
    // the second, which under the 128-byte swizzle leaves no bank conflict on either operand.
    const unsigned thread = opaque(thread_);
    const int warp = thread / 32, quad = thread % 32 / 4, k_pair = (0x6530 >> (thread % 4 * 4)) & 7;
    const uint32_t a_base = opaque(cute::cast_smem_ptr_to_uint(pipeline_.a(0)) +
                                   (warp / 4 * 8 * kStrips + quad) * kLineBytes + (k_pair ^ quad) * 16);
    const uint32_t b_base = opaque(cute::cast_smem_ptr_to_uint(pipeline_.b(0)) + warp % 4 * 2 * kBoxBytes +
                                   2 * k_pair * kLineBytes + (quad ^ (2 * k_pair & 7)) * 16);
    const auto load_a = [&](int stage, int half, int strip) {
      return load_shared<double>(((a_base + stage * Shape::kABytes) ^ (16 * half)) + strip * 8 * kLineBytes);
    };
    const auto load_b = [&](int stage, int half, int part) {
      const int flip = (2 * half + part % 2) * (kLineBytes + 16);  // k's low bits pick the line and its swizzle
      return load_shared<double>(((b_base + stage * Shape::kBBytes) ^ flip) + part / 2 * kBoxBytes);
    };

    // Fragments are fetched ahead, across the stage boundary: A's by two strips, B's by one half.
    constexpr int kFetchB = kStrips > 4 ? kStrips - 5 : 0;
    Pair a[4], b[2][4];
    int finished = -1;
    pipeline_.wait_until_full();
    SUBCUBER_UNROLL for (int part = 0; part < 4; ++part) b[0][part] = load_b(pipeline_.stage(), 0, part);
    SUBCUBER_UNROLL for (int strip = 0; strip < 2; ++strip) a[strip] = load_a(pipeline_.stage(), 0, strip);
    SUBCUBER_NO_UNROLL for (int k = 0; k < k_tiles; ++k) {
      const int stage = pipeline_.advance(), next = pipeline_.stage();
      // One turn of the loop late, and so with no fence, which beside busy presum warps costs up to 15%.
      if (k > 0) pipeline_.release_consumed(finished);
      SUBCUBER_UNROLL for (int turn = 0; turn < 2 * kStrips; ++turn) {
        const int half = turn / kStrips, strip = turn % kStrips, ahead = turn + 2;
        if (turn == kStrips + kFetchB && k + 1 < k_tiles) pipeline_.wait_until_full();
        a[ahead % 4] = load_a(ahead < 2 * kStrips ? stage : next, ahead / kStrips % 2, ahead % kStrips);
        if (strip >= kFetchB && strip < kFetchB + 4) {
          b[1 - half][strip - kFetchB] = load_b(half ? next : stage, 1 - half, strip - kFetchB);
        }
        SUBCUBER_UNROLL for (int i = 0; i < 2; ++i) {
          const int box = i ^ (strip % 2);  // to and fro, so that neighbouring instructions share an operand
          const Pair even = b[half][2 * box], odd = b[half][2 * box + 1], row = a[turn % 4];
          double* c = accumulators + 8 * strip + 4 * box;
          cute::SM90::MMA_16x8x8_F64F64F64F64_TN::fma(c[0], c[1], c[2], c[3], even[0], even[1], odd[0], odd[1], row[0],
                                                      row[1], c[0], c[1], c[2], c[3]);
        }
      }
      finished = stage;
    }
    pipeline_.release_from_warp(finished);
  }

 private:
  Pipeline& pipeline_;
  int thread_;
};

}  // namespace subcuber::hopper

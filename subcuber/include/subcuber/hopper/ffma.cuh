// The f32 engine, on FFMA. A is column-major and B row-major. Its eight warps lie 2 x 4 on the tile, and a warp's
// lanes 8 x 4; each lane owns 4 x 4 patches.
//
// The order of the FFMAs and the banks of their registers are worth 5 to 15%. Compile with ptxas -O1, which
// keeps the order; tests/kernels/test_machine_code.py counts the bank conflicts.
#pragma once

#include <subcuber/hopper/pipeline.cuh>
#include <subcuber/core/matrix_access.cuh>

namespace subcuber::hopper {

template <class Shape>
class Ffma : public Shape {
  static constexpr int kRows = Shape::kTileM / 16, kCols = Shape::kTileN / 16;  // for each lane
  static constexpr int kUnroll = 8;  // values of k in the loop's body, which must fit the instruction cache
  using Quad = Vector<float, 4>;

 public:
  using Pipeline = hopper::Pipeline<Shape>;
  static constexpr int kAccumulators = kRows * kCols, kReleases = 8, kSideRegisters = 56, kRun = 4;

  // Lanes go in Z order, which halves the wavefronts of each load.
  SUBCUBER_DEVICE static Coord origin(unsigned thread) {
    const int warp = thread / 32, lane_row = (thread & 1) | (thread >> 2 & 6), lane_col = thread >> 1 & 3;
    return {warp / 4 * 8 * kRows + 4 * lane_row, warp % 4 * 4 * kCols + 4 * lane_col};
  }
  SUBCUBER_DEVICE static constexpr Coord run_offset(int run) {
    const int row = run / (kCols / 4);
    return {row / 4 * 32 + row % 4, run % (kCols / 4) * 16};
  }
  // Columns are swapped in pairs, which puts an accumulator and its value of B in different register banks.
  SUBCUBER_DEVICE static constexpr int run_index(int run, int element) { return 4 * run + (element ^ 1); }

  SUBCUBER_DEVICE static void load_stage(Pipeline& pipeline, const TmaOperand& a, const TmaOperand& b, int k) {
    pipeline.load(a, a.line, a.k + k, pipeline.a(pipeline.stage()));
    pipeline.load(b, b.line, b.k + k, pipeline.b(pipeline.stage()));
  }

  SUBCUBER_DEVICE Ffma(Pipeline& pipeline, int thread) : pipeline_(pipeline), thread_(thread) {}

  SUBCUBER_DEVICE void multiply(float (&accumulators)[kAccumulators], int k_tiles, bool accumulate) {
    if (!accumulate) {
      SUBCUBER_UNROLL for (int i = 0; i < kAccumulators; ++i) accumulators[i] = 0;
    }
    const Coord own = origin(opaque(thread_));
    uint32_t a_now = cute::cast_smem_ptr_to_uint(pipeline_.a(pipeline_.stage())) + 4 * own.row;
    uint32_t b_now = cute::cast_smem_ptr_to_uint(pipeline_.b(pipeline_.stage())) + 4 * own.col;
    Quad a[2][kRows / 4], b[2][kCols / 4];
    const auto fetch = [&](int into, uint32_t a_line, uint32_t b_line) {
      SUBCUBER_UNROLL for (int j = 0; j < kCols / 4; ++j) b[into][j] = load_shared<float>(b_line + 4 * 16 * j);
      SUBCUBER_UNROLL for (int i = 0; i < kRows / 4; ++i) a[into][i] = load_shared<float>(a_line + 4 * 32 * i);
    };

    // Fragments are fetched one k ahead, across the stage boundary. Every instruction here takes an FFMA's
    // place, so all of the pipeline's upkeep sits behind one branch, in a stage's last round.
    constexpr int kRounds = Shape::kTileK / kUnroll, kALine = 4 * Shape::kTileM, kBLine = 4 * Shape::kTileN;
    int finished = -1;
    pipeline_.wait_until_full();
    fetch(0, a_now, b_now);
    SUBCUBER_NO_UNROLL for (int left = k_tiles * kRounds - 1; left >= 0; --left) {
      uint32_t a_next = a_now + kUnroll * kALine, b_next = b_now + kUnroll * kBLine;
      if (unsigned(left) % kRounds == 0) {
        if (finished >= 0) pipeline_.release_from_warp(finished);
        finished = pipeline_.advance();
        if (pipeline_.stage() == 0) a_next -= Shape::kStages * Shape::kABytes, b_next -= Shape::kStages * Shape::kBBytes;
        if (left > 0) pipeline_.wait_until_full();
      }
      SUBCUBER_UNROLL for (int k = 0; k < kUnroll; ++k) {
        if (k + 1 < kUnroll) fetch((k + 1) % 2, a_now + (k + 1) * kALine, b_now + (k + 1) * kBLine);
        else fetch(0, a_next, b_next);
        SUBCUBER_UNROLL for (int n = 0; n < kAccumulators; ++n) {
          // To and fro, so that neighbours share an operand. From the last row up, ptxas leaves fewer conflicts.
          const int i = kRows - 1 - n / kCols, j = i % 2 ? kCols - 1 - n % kCols : n % kCols;
          asm volatile("fma.rn.f32 %0, %1, %2, %0;"
                       : "+f"(accumulators[i * kCols + (j ^ 1)])
                       : "f"(a[k % 2][i / 4][i % 4]), "f"(b[k % 2][j / 4][j % 4]));
        }
        // Never taken. With fewer registers ptxas moves accumulators within the loop, into any bank, unless
        // they may reach pin_banks from here. With more, these branches cost 1.5% more than they save.
        if (Shape::kBesideJobs && k % 2 && k + 1 < kUnroll && opaque(k_tiles) < 0) goto done;
      }
      a_now = a_next, b_now = b_next;
    }
  done:
    pipeline_.release_from_warp(finished);
    if (opaque(k_tiles) < 0) pin_banks<kAccumulators>(accumulators, a_now);
  }

 private:
  Pipeline& pipeline_;
  int thread_;
};

}  // namespace subcuber::hopper

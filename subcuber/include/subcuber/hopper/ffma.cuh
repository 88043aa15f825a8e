// The f32 engine, on FFMA. A is column-major and B row-major. Its eight warps lie 2 x 4 on the tile, and a warp's
// lanes 8 x 4; each lane owns 4 x 4 patches.
//
// The order of the FFMAs and the banks of their registers are worth 5 to 15%. Compile with ptxas -O1, which
// keeps the order; tests/kernels/test_machine_code.py counts the bank conflicts.
#pragma once

#include <subcuber/hopper/ring.cuh>
#include <subcuber/matrix_access.cuh>

namespace subcuber::hopper {

template <class Shape>
class Ffma : public Shape {
  static constexpr int kRows = Shape::kTileM / 16, kCols = Shape::kTileN / 16;  // for each lane
  static constexpr int kUnroll = 8;  // values of k in the loop's body, which must fit the instruction cache
  using Quad = Vector<float, 4>;

 public:
  using Ring = hopper::Ring<Shape>;
  static constexpr int kAccumulators = kRows * kCols, kReleases = 8, kSideRegisters = 56, kRun = 4;

  // Lanes go in Z order, which halves the wavefronts of each load.
  SUBCUBER_DEVICE static Coord origin(int thread) {
    const int warp = thread / 32, lane_row = (thread & 1) | (thread >> 2 & 6), lane_col = thread >> 1 & 3;
    return {warp / 4 * 8 * kRows + 4 * lane_row, warp % 4 * 4 * kCols + 4 * lane_col};
  }
  SUBCUBER_DEVICE static constexpr Coord run_offset(int run) {
    const int row = run / (kCols / 4);
    return {row / 4 * 32 + row % 4, run % (kCols / 4) * 16};
  }
  // Columns are swapped in pairs, which puts an accumulator and its value of B in different register banks.
  SUBCUBER_DEVICE static constexpr int run_index(int run, int element) { return 4 * run + (element ^ 1); }

  SUBCUBER_DEVICE static void load_stage(Ring& ring, const Operand& a, const Operand& b, int k) {
    ring.load(a, a.side, a.k + k, ring.a(ring.stage()));
    ring.load(b, b.side, b.k + k, ring.b(ring.stage()));
  }

  SUBCUBER_DEVICE Ffma(Ring& ring, int thread) : ring_(ring), thread_(thread) {}

  SUBCUBER_DEVICE void multiply(float (&accumulators)[kAccumulators], int k_tiles, bool accumulate) {
    if (!accumulate) {
      SUBCUBER_UNROLL for (int i = 0; i < kAccumulators; ++i) accumulators[i] = 0;
    }
    const uint32_t a_base = cute::cast_smem_ptr_to_uint(ring_.a(0)) + 4 * origin(thread_).row;
    const uint32_t b_base = cute::cast_smem_ptr_to_uint(ring_.b(0)) + 4 * origin(thread_).col;
    Quad a[2][kRows / 4], b[2][kCols / 4];
    const auto fetch = [&](int into, int stage, int k) {
      SUBCUBER_UNROLL for (int j = 0; j < kCols / 4; ++j) {
        b[into][j] = load_shared<float>(b_base + stage * Shape::kBBytes + 4 * (k * Shape::kTileN + 16 * j));
      }
      SUBCUBER_UNROLL for (int i = 0; i < kRows / 4; ++i) {
        a[into][i] = load_shared<float>(a_base + stage * Shape::kABytes + 4 * (k * Shape::kTileM + 32 * i));
      }
    };

    // Fragments are fetched one k ahead, across the stage boundary.
    ring_.wait_until_full();
    fetch(0, ring_.stage(), 0);
    const int rounds = k_tiles * (Shape::kTileK / kUnroll);
    SUBCUBER_NO_UNROLL for (int round = 0, first_k = 0; round < rounds; ++round) {
      const int stage = ring_.stage(), next_k = (first_k + kUnroll) % Shape::kTileK;
      if (next_k == 0) {
        ring_.advance();
        if (round + 1 < rounds) ring_.wait_until_full();
      }
      SUBCUBER_UNROLL for (int k = 0; k < kUnroll; ++k) {
        const bool is_last = k + 1 == kUnroll;
        fetch((k + 1) % 2, is_last ? ring_.stage() : stage, is_last ? next_k : first_k + k + 1);
        SUBCUBER_UNROLL for (int n = 0; n < kAccumulators; ++n) {
          const int i = n / kCols, j = i % 2 ? kCols - 1 - n % kCols : n % kCols;
          asm volatile("fma.rn.f32 %0, %1, %2, %0;"
                       : "+f"(accumulators[i * kCols + (j ^ 1)])
                       : "f"(a[k % 2][i / 4][i % 4]), "f"(b[k % 2][j / 4][j % 4]));
        }
      }
      if (next_k == 0) ring_.release_from_warp(stage);
      first_k = next_k;
    }
  }

 private:
  Ring& ring_;
  int thread_;
};

}  // namespace subcuber::hopper

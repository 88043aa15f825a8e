// The core of the FFMA and DFMA engines. It differs from CUTLASS's default in loading 16 bytes at a time.
// In shared memory A is column-major and B row-major; a warp's lanes lie 8 x 4, each with square patches.
#pragma once

#include <cutlass/gemm/warp/mma_simt.h>
#include <cutlass/transform/pitch_linear_thread_map.h>

#include <subcuber/portable/main_loop.cuh>
#include <subcuber/portable/simt_writer.cuh>

namespace subcuber::portable {

template <class Shapes>
struct Simt : Shapes {
  using Element = typename Shapes::Element;
  using Tile = typename Shapes::Tile;
  static constexpr int kRun = 16 / sizeof(Element);
  static constexpr int kRows = Shapes::WarpTile::kM / 8, kCols = Shapes::WarpTile::kN / 4;  // for each lane
  // In f32, columns are swapped in pairs, which puts an accumulator and its value of B in different register banks.
  static constexpr int kSwap = sizeof(Element) == 4;

  // Lanes go in Z order, which halves the wavefronts of each load.
  using Lanes = cutlass::gemm::warp::MmaSimtPolicy<cutlass::MatrixShape<8, 4>, cutlass::layout::RowMajorInterleaved<2>,
                                                   Shape<kRun, kRun, 1>>;
  SUBCUBER_DEVICE static Coord lane_origin(int lane) {
    return {kRun * ((lane & 1) | (lane >> 2 & 6)), kRun * (lane >> 1 & 3)};
  }
  SUBCUBER_DEVICE static constexpr Coord run_offset(int run) {
    const int row = run / (kCols / kRun);
    return {row / kRun * 8 * kRun + row % kRun, run % (kCols / kRun) * 4 * kRun};
  }
  SUBCUBER_DEVICE static constexpr int run_index(int run, int element) { return kRun * run + (element ^ kSwap); }

  using StockWarp =
      cutlass::gemm::warp::MmaSimt<typename Shapes::WarpTile, Element, cutlass::layout::ColumnMajor, Element,
                                   cutlass::layout::RowMajor, Element, cutlass::layout::RowMajor, Lanes>;
  struct Warp : StockWarp {
    // It starts with the values that were loaded last, so that one wait covers them all. Rows go to and fro, so
    // that each instruction shares an operand with the one before.
    template <class C, class A, class B>
    SUBCUBER_DEVICE void operator()(C& accumulators, const A& a, const B& b, const C&) const {
      SUBCUBER_UNROLL for (int n = 0; n < kRows * kCols; ++n) {
        const int i = kRows - 1 - n / kCols, j = i % 2 ? kCols - 1 - n % kCols : n % kCols;
        Element& sum = accumulators[i * kCols + (j ^ kSwap)];
        if constexpr (sizeof(Element) == 4) {
          asm volatile("fma.rn.f32 %0, %1, %2, %0;" : "+f"(sum) : "f"(a[i]), "f"(b[j]));
        } else {
          sum = fma(a[i], b[j], sum);
        }
      }
    }
  };

  template <class Operand, int kSide>
  using ThreadMap = cutlass::transform::PitchLinearStripminedThreadMap<
      cutlass::PitchLinearShape<Operand::kAlongK ? Tile::kK : kSide, Operand::kAlongK ? kSide : Tile::kK>,
      Shapes::kThreads, kRun>;
  using ThreadMapA = ThreadMap<typename Shapes::A, Tile::kM>;
  using ThreadMapB = ThreadMap<typename Shapes::B, Tile::kN>;
  using WriterA = SimtWriter<Element, typename Shapes::A, ThreadMapA, Tile::kM, Tile::kK, Shapes::kStages>;
  using WriterB = SimtWriter<Element, typename Shapes::B, ThreadMapB, Tile::kN, Tile::kK, Shapes::kStages>;
  using Policy = cutlass::gemm::threadblock::MmaPolicy<Warp, cutlass::MatrixShape<WriterA::kPadding, 0>,
                                                       cutlass::MatrixShape<0, WriterB::kPadding>>;
};

}  // namespace subcuber::portable

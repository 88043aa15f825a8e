// The core of Volta's f16 engine, on mma.m8n8k4.
#pragma once

#include <cutlass/gemm/threadblock/default_mma_core_sm70.h>

#include <subcuber/portable/main_loop.cuh>

namespace subcuber::portable {

template <class Shapes>
struct VoltaMma : Shapes {
  using Stock = cutlass::gemm::threadblock::DefaultMmaCore<
      typename Shapes::Tile, typename Shapes::WarpTile, Shape<8, 8, 4>, typename Shapes::Element,
      CutlassLayout<typename Shapes::A>, typename Shapes::Element, CutlassLayout<typename Shapes::B>, float,
      cutlass::layout::RowMajor, cutlass::arch::OpClassTensorOp, 2, cutlass::arch::OpMultiplyAdd>;
  using Policy = typename Stock::MmaPolicy;
  using ThreadMapA = typename Stock::IteratorThreadMapA;
  using ThreadMapB = typename Stock::IteratorThreadMapB;
  using WriterA = typename Stock::SmemIteratorA;
  using WriterB = typename Stock::SmemIteratorB;

  // A warp's tile is squares of 32 x 32, column by column. Each is four interleaved instructions, and each of
  // those leaves four runs in a lane.
  static constexpr int kRun = 2, kSquaresM = Shapes::WarpTile::kM / 32;
  SUBCUBER_DEVICE static Coord lane_origin(int lane) {
    return {(lane & 16) + (lane & 4) * 2 + (lane & 1), (lane & 8) + (lane & 2)};
  }
  SUBCUBER_DEVICE static constexpr Coord run_offset(int run) {
    const int square = run / 16, instruction = run / 4 % 4;
    return {square % kSquaresM * 32 + instruction % 2 * 4 + run % 2 * 2,
            square / kSquaresM * 32 + instruction / 2 * 4 + run / 2 % 2 * 16};
  }
  SUBCUBER_DEVICE static constexpr int run_index(int run, int element) { return kRun * run + element; }
};

}  // namespace subcuber::portable

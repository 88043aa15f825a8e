// The core of Ampere's tensor-core engines: mma.m16n8k16 for f16 and bf16, and mma.m8n8k4 for f64.
#pragma once

#include <cutlass/gemm/threadblock/default_mma_core_sm80.h>

#include <subcuber/portable/main_loop.cuh>

namespace subcuber::portable {

// CUTLASS's writers for these layouts serve cp.async, a vector at a time. This one stores whole tiles from registers.
template <class VectorWriter, class ThreadMap, Place kSide>
struct TileWriter : VectorWriter {
  using VectorWriter::VectorWriter;

  SUBCUBER_DEVICE void operator++() { this->add_tile_offset({kSide == kB, kSide == kA}); }

  template <class Values>
  SUBCUBER_DEVICE void store(const Values& values) {
    static_assert(ThreadMap::kElementsPerAccess == 1);
    this->set_iteration_index(0);
    SUBCUBER_UNROLL for (int i = 0; i < Values::kElements; ++i) {
      (*this->get())[0] = values[i];
      VectorWriter::operator++();
    }
  }
};

template <class Shapes>
struct AmpereMma : Shapes {
  using Element = typename Shapes::Element;
  using Instruction = Either<sizeof(Element) == 8, Shape<8, 8, 4>, Shape<16, 8, 16>>;
  // The core's own count of stages only picks its family of layouts.
  using Stock = cutlass::gemm::threadblock::DefaultMmaCore<
      typename Shapes::Tile, typename Shapes::WarpTile, Instruction, Element, CutlassLayout<typename Shapes::A>,
      Element, CutlassLayout<typename Shapes::B>, typename Shapes::Acc, cutlass::layout::RowMajor,
      cutlass::arch::OpClassTensorOp, 3, cutlass::arch::OpMultiplyAdd>;
  using Policy = typename Stock::MmaPolicy;
  using ThreadMapA = typename Stock::IteratorThreadMapA;
  using ThreadMapB = typename Stock::IteratorThreadMapB;

  template <class VectorWriter, class ThreadMap, Place kSide>
  using Writer = Either<Shapes::kStages == 2, TileWriter<VectorWriter, ThreadMap, kSide>, VectorWriter>;
  using WriterA = Writer<typename Stock::SmemIteratorA, ThreadMapA, kA>;
  using WriterB = Writer<typename Stock::SmemIteratorB, ThreadMapB, kB>;

  // A warp's tile is squares of 8 x 8, column by column, with one run of each in every lane.
  static constexpr int kRun = 2, kSquaresM = Shapes::WarpTile::kM / 8;
  static constexpr bool kTradesRuns = sizeof(Element) == 2;
  SUBCUBER_DEVICE static Coord lane_origin(int lane) { return {lane / 4, lane % 4 * kRun}; }
  SUBCUBER_DEVICE static constexpr Coord run_offset(int run) { return {run % kSquaresM * 8, run / kSquaresM * 8}; }
  SUBCUBER_DEVICE static constexpr int run_index(int run, int element) { return kRun * run + element; }
};

}  // namespace subcuber::portable

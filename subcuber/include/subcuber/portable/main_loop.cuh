// An engine: one of CUTLASS's threadblock main loops, over iterators that know about blocks and sums.
//
// A Core (simt.cuh, volta_mma.cuh, ampere_mma.cuh) gives the warps' operator, the thread maps, the writers of
// shared memory, and where a lane's accumulators lie within its warp's tile.
#pragma once

// mma_multistage.h needs the first two, and does not include them.
#include <cutlass/arch/arch.h>
#include <cutlass/arch/mma.h>
#include <cutlass/gemm/threadblock/mma_multistage.h>
#include <cutlass/gemm/threadblock/mma_pipelined.h>

#include <subcuber/portable/block_iterator.cuh>
#include <subcuber/portable/sum_iterator.cuh>

namespace subcuber::portable {

template <int kM, int kN, int kK>
using Shape = cutlass::gemm::GemmShape<kM, kN, kK>;

template <class Element_, class Tile_, class WarpTile_, int kStages_, class A_, class B_>
struct Tiling {
  using Element = Element_;
  using Acc = Either<sizeof(Element) == 8, double, float>;
  using Tile = Tile_;
  using WarpTile = WarpTile_;
  using A = A_;
  using B = B_;
  static constexpr int kStages = kStages_, kChunkBytes = 128;
  static constexpr bool kTradesRuns = false;  // a Core that wants wide_stores.cuh sets this
  static constexpr int kWarpsM = Tile::kM / WarpTile::kM, kThreads = 32 * kWarpsM * (Tile::kN / WarpTile::kN);
};

template <class Operand>
using CutlassLayout = Either<Operand::kLayout == kColumnMajor, cutlass::layout::ColumnMajor, cutlass::layout::RowMajor>;

template <class Core, int kTermsInFlight, int kSharedBytes, int kJobCtas_>
class MainLoop : public Core {
  using Element = typename Core::Element;
  using Acc = typename Core::Acc;
  using Tile = typename Core::Tile;

  template <class Operand, class ThreadMap>
  using Iterator = Either<Operand::kSums, SumIterator<Element, Operand, ThreadMap, Tile::kK, kTermsInFlight>,
                          BlockIterator<Element, Operand, ThreadMap, Tile::kK>>;
  using IteratorA = Iterator<typename Core::A, typename Core::ThreadMapA>;
  using IteratorB = Iterator<typename Core::B, typename Core::ThreadMapB>;

  // Only 16-byte copies can bypass L1.
  static constexpr auto kCache = Core::ThreadMapA::kElementsPerAccess * sizeof(Element) == 16
                                     ? cutlass::arch::CacheOperation::Global
                                     : cutlass::arch::CacheOperation::Always;
  using Pipelined =
      cutlass::gemm::threadblock::MmaPipelined<Tile, IteratorA, typename Core::WriterA, IteratorB,
                                               typename Core::WriterB, Acc, cutlass::layout::RowMajor,
                                               typename Core::Policy, typename IteratorA::Transform,
                                               typename IteratorB::Transform>;
  using Multistage =
      cutlass::gemm::threadblock::MmaMultistage<Tile, IteratorA, typename Core::WriterA, kCache, IteratorB,
                                                typename Core::WriterB, kCache, Acc, cutlass::layout::RowMajor,
                                                typename Core::Policy, Core::kStages,
                                                cutlass::gemm::SharedMemoryClearOption::kZfill>;
  using Mma = Either<Core::kStages == 2, Pipelined, Multistage>;
  static_assert(sizeof(typename Mma::SharedStorage) <= kSharedBytes, "native/portable.py counts these bytes");

 public:
  using Accumulators = typename Mma::FragmentC;
  static constexpr int kAccumulators = Accumulators::kElements;
  static constexpr int kItemM = Tile::kM, kItemN = Tile::kN, kCluster = 1, kJobCtas = kJobCtas_;

  SUBCUBER_DEVICE static Coord origin(unsigned thread) {
    const int warp = thread / 32;
    return Coord{warp % Core::kWarpsM * Core::WarpTile::kM, warp / Core::kWarpsM * Core::WarpTile::kN} +
           Core::lane_origin(thread % 32);
  }

  template <class Plan>
  SUBCUBER_DEVICE static void multiply(Accumulators& accumulators, const Params<Plan>& params, const Term<Acc>* terms,
                                       const Op<Acc>& op, const Item& item) {
    extern __shared__ __align__(128) char shared[];
    const int thread = opaque(threadIdx.x), warp = __shfl_sync(~0u, thread / 32, 0);
    const IteratorA a(params, terms + op.terms.first, op.terms.end - op.terms.first, item, thread);
    const IteratorB b(params, terms + op.b_terms.first, op.b_terms.end - op.b_terms.first, item, thread);
    if constexpr (Core::A::kSums || Core::B::kSums) __syncthreads();
    if (op.keep == 0) accumulators.clear();
    // No warp uses what it reads of shared memory after a loop's last barrier, so the next may start at once.
    Mma mma(*reinterpret_cast<typename Mma::SharedStorage*>(shared), thread, warp, thread % 32);
    mma(params.block_k / Tile::kK, accumulators, a, b, accumulators);
    if constexpr (sizeof(Element) == 4) {
      if (opaque(thread) < 0) pin_banks<kAccumulators>(accumulators, 0);
    }
  }
};

}  // namespace subcuber::portable

// The pipeline of shared-memory stages that TMA fills and the engines empty.
#pragma once

#include <cute/arch/cluster_sm90.hpp>
#include <cute/arch/copy_sm90_tma.hpp>
#include <cutlass/arch/barrier.h>

#include <subcuber/core/params.cuh>
#include <subcuber/core/vector.cuh>

namespace subcuber::hopper {

template <class Element_, int kM, int kN, int kK, int kStages_, int kCluster_, bool kBesideJobs_>
struct Tiling {
  using Element = Element_;
  static constexpr int kTileM = kM, kTileN = kN, kTileK = kK, kStages = kStages_, kCluster = kCluster_;
  static constexpr int kABytes = kM * kK * sizeof(Element), kBBytes = kN * kK * sizeof(Element);
  static constexpr int kThreads = 256;               // the two warpgroups that multiply
  static constexpr bool kBesideJobs = kBesideJobs_;  // if so, they give some registers to the jobs' warps

  // An engine overrides what differs.
  static constexpr int kItemM = kM, kItemN = kN;
  static constexpr int kTurns = 1;  // how many tiles of an item pass through the pipeline one after the other
  static constexpr int kStagingBytes = 0, kChunkBytes = 128;
  static constexpr bool kStagesOutput = false;
  SUBCUBER_DEVICE void finish() {}
};

// Where a product's operand starts: `side` counts rows of A or columns of B.
struct TmaOperand {
  const TensorMap* map;
  int line, k, batch;
};

template <class Shape>
class Pipeline {
 public:
  static constexpr int kBytes = Shape::kStages * (Shape::kABytes + Shape::kBBytes);

  // Shared memory holds A's stages, B's stages, the engine's staging area, and the barriers.
  SUBCUBER_DEVICE Pipeline(char* shared, int staging_bytes)
      : shared_(shared),
        full_(reinterpret_cast<cutlass::arch::ClusterTransactionBarrier*>(shared + kBytes + staging_bytes)),
        empty_(reinterpret_cast<cutlass::arch::ClusterBarrier*>(full_ + Shape::kStages)) {}

  SUBCUBER_DEVICE void initialize(int releases, int producers = 1) {
    for (int stage = 0; stage < Shape::kStages; ++stage) {
      full_[stage].init(producers);
      empty_[stage].init(releases);
    }
    cutlass::arch::fence_barrier_init();
  }

  SUBCUBER_DEVICE int stage() const { return stage_; }
  SUBCUBER_DEVICE char* a(int stage) const { return shared_ + stage * Shape::kABytes; }
  SUBCUBER_DEVICE char* b(int stage) const { return a(Shape::kStages) + stage * Shape::kBBytes; }
  SUBCUBER_DEVICE char* staging() const { return shared_ + kBytes; }

  // Returns the stage that it leaves.
  SUBCUBER_DEVICE int advance() {
    const int left = stage_;
    if (++stage_ == Shape::kStages) stage_ = 0, phase_ ^= 1;
    return left;
  }

  SUBCUBER_DEVICE void skip(unsigned stages) {
    phase_ ^= (stage_ + stages) / Shape::kStages % 2;
    stage_ = (stage_ + stages) % Shape::kStages;
  }

  // Tells the compiler that the whole warp is at one stage, so that WGMMA's descriptors stay in uniform registers.
  SUBCUBER_DEVICE void mark_uniform() { stage_ = __shfl_sync(~0u, stage_, 0); }

  SUBCUBER_DEVICE void wait_until_empty() { empty_[stage_].wait(phase_ ^ 1); }
  SUBCUBER_DEVICE void wait_until_full() { full_[stage_].wait(phase_); }
  SUBCUBER_DEVICE void expect_loads() { full_[stage_].arrive_and_expect_tx(Shape::kABytes + Shape::kBBytes); }

  // `along` is the coordinate in which the matrix is contiguous.
  SUBCUBER_DEVICE void load(const TmaOperand& from, int along, int across, char* to) {
    cute::SM90_TMA_LOAD_3D::copy(from.map, barrier(), kCacheHint, to, along, across, from.batch);
  }

  // The CTAs of a cluster share B: each loads some of its boxes for all. `corner(box)` gives {along, across}.
  template <int kBoxes, class Corner>
  SUBCUBER_DEVICE void load_b(const TmaOperand& from, Corner corner) {
    SUBCUBER_UNROLL for (int first = 0; first < kBoxes; first += Shape::kCluster) {
      const int box = first + blockIdx.x % Shape::kCluster;
      const int2 at = corner(box);
      char* to = b(stage_) + box * (Shape::kBBytes / kBoxes);
      if constexpr (Shape::kCluster == 1) {
        load(from, at.x, at.y, to);
      } else if (box < kBoxes) {
        cute::SM90_TMA_LOAD_MULTICAST_3D::copy(from.map, barrier(), kEveryCta, kCacheHint, to, at.x, at.y, from.batch);
      }
    }
  }

  // These two move bytes as they lie, with no tensor map.
  SUBCUBER_DEVICE void copy(const void* from, char* to, int bytes) {
    cute::SM90_BULK_COPY_G2S::copy(from, barrier(), to, bytes);
  }

  SUBCUBER_DEVICE void copy_to_cluster(const void* from, char* to, int bytes) {
    if constexpr (Shape::kCluster == 1) return copy(from, to, bytes);
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
        "[%0], [%1], %2, [%3], %4;"
        :
        : "r"(cute::cast_smem_ptr_to_uint(to)), "l"(from), "r"(bytes), "r"(cute::cast_smem_ptr_to_uint(barrier())),
          "h"(kEveryCta)
        : "memory");
  }

  // For a producer thread that fills the stage by cp.async, in place of `expect_loads`.
  SUBCUBER_DEVICE void arrive_after_copies() { cutlass::arch::cpasync_barrier_arrive_noinc(barrier()); }

  // For a warpgroup whose WGMMAs have finished with the stage. Every CTA of the cluster may write to it.
  SUBCUBER_DEVICE void release_from_warpgroup(int stage) {
    const unsigned thread = threadIdx.x % 128;
    empty_[stage].arrive(thread, thread < Shape::kCluster);
  }

  // For a warp that read the stage with ordinary loads. Without the fence the arrival can overtake loads that
  // are still in flight, and TMA then overwrites what they read.
  SUBCUBER_DEVICE void release_from_warp(int stage) {
    cutlass::arch::fence_view_async_shared();
    release_consumed(stage);
  }

  // For a warp that has already used every value that it loaded from the stage, so that no load is in flight.
  SUBCUBER_DEVICE void release_consumed(int stage) {
    __syncwarp();
    const unsigned lane = threadIdx.x % 32;
    if constexpr (Shape::kCluster > 1) empty_[stage].arrive(lane, lane < Shape::kCluster);
    else if (lane == 0) empty_[stage].arrive();
  }

 private:
  static constexpr uint16_t kEveryCta = (1 << Shape::kCluster) - 1;
  static constexpr uint64_t kCacheHint = uint64_t(cute::TMA::CacheHintSm90::EVICT_NORMAL);

  SUBCUBER_DEVICE uint64_t* barrier() { return reinterpret_cast<uint64_t*>(full_ + stage_); }

  char* shared_;
  cutlass::arch::ClusterTransactionBarrier* full_;
  cutlass::arch::ClusterBarrier* empty_;
  int stage_ = 0, phase_ = 0;
};

// 16 bytes of shared memory. Volatile, so that the engines' loads stay where they are written.
template <class T>
SUBCUBER_DEVICE Vector<T, 16 / sizeof(T)> load_shared(uint32_t address) {
  Vector<T, 16 / sizeof(T)> v;
  if constexpr (sizeof(T) == 8) {
    asm volatile("ld.shared.v2.f64 {%0,%1}, [%2];" : "=d"(v[0]), "=d"(v[1]) : "r"(address));
  } else {
    asm volatile("ld.shared.v4.f32 {%0,%1,%2,%3}, [%4];"
                 : "=f"(v[0]), "=f"(v[1]), "=f"(v[2]), "=f"(v[3])
                 : "r"(address));
  }
  return v;
}

}  // namespace subcuber::hopper

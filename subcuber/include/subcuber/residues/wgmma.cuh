// Hopper's residue engine: a tile of 128 x 256 on two warpgroups, fed by bulk copies of whole chunks.
#pragma once

#include <subcuber/hopper/roles.cuh>
#include <subcuber/hopper/wgmma_instructions.cuh>
#include <subcuber/residues/chain.cuh>

namespace subcuber::residues {

template <int kStages, int kCluster>
class Wgmma : public hopper::Tiling<unsigned char, kChunkSide, 2 * kChunkSide, kChunkSide, kStages, kCluster, false> {
 public:
  using Pipeline = hopper::Pipeline<typename Wgmma::Tiling>;
  static constexpr int kAccumulators = 128, kReleases = 2 * kCluster, kSideRegisters = 0;
  static constexpr int kWarpBytes = 32 * kAccumulators, kStagingBytes = 8 * kWarpBytes + kStages * sizeof(Item);

  SUBCUBER_DEVICE static Coord patch_origin(int patch) {
    return {int(threadIdx.x - 128) / 32 * kPatchRows, patch * kPatchCols};
  }

  // B's tile is two chunks, `next_lines` apart. In a cluster, each CTA loads one of them for both.
  SUBCUBER_DEVICE static void load_stage(Pipeline& pipeline, Operands from, size_t next_lines) {
    pipeline.copy(from.a, pipeline.a(pipeline.stage()), kChunkBytes);
    SUBCUBER_UNROLL for (int first = 0; first < 2; first += kCluster) {
      const int half = first + blockIdx.x % kCluster;
      pipeline.copy_to_cluster(from.b + half * next_lines, pipeline.b(pipeline.stage()) + half * kChunkBytes, kChunkBytes);
    }
  }

  // An item travels with its first stage. Finding it takes a dozen divisions, during which the tensor cores would idle.
  SUBCUBER_DEVICE static Item& item_of_stage(const Pipeline& pipeline) {
    return reinterpret_cast<Item*>(pipeline.staging() + 8 * kWarpBytes)[pipeline.stage()];
  }

  SUBCUBER_DEVICE explicit Wgmma(Pipeline& pipeline)
      : pipeline_(pipeline), warpgroup_(__shfl_sync(~0u, threadIdx.x / 128 - 1, 0)) {}

  SUBCUBER_DEVICE Item start(const Item&) {
    pipeline_.wait_until_full();
    return item_of_stage(pipeline_);
  }

  SUBCUBER_DEVICE void multiply(unsigned (&sums)[kAccumulators], Operands, int chunks, bool accumulate) {
    const auto issue = [&](bool adds) SUBCUBER_INLINE { issue_stage(sums, adds); };
    const int in_flight = hopper::issue_stages(pipeline_, sums, chunks, accumulate, issue);
    hopper::wgmma_wait<0>(sums);
    pipeline_.release_from_warpgroup(in_flight);
  }

  // A warp's patches are contiguous, so one bulk copy takes them. All CTAs store at once, and plain stores would stall.
  template <class Patch>
  SUBCUBER_DEVICE void store(unsigned char* block, Coord origin, int cols, Patch patch) {
    char* staged = pipeline_.staging() + (threadIdx.x / 32 - 4) * kWarpBytes;
    finish();
    SUBCUBER_UNROLL for (int i = 0; i < kAccumulators / 16; ++i) {
      reinterpret_cast<uint4*>(staged)[32 * i + threadIdx.x % 32] = patch(i);
    }
    cutlass::arch::fence_view_async_shared();
    __syncwarp();
    asm volatile(
        "{ .reg .pred p; setp.eq.u32 p, %4, 0; @p cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint [%0], [%1], %2, %3;"
        "cp.async.bulk.commit_group; }"
        :
        : "l"(block + patch_offset(origin + patch_origin(0), cols)), "r"(cute::cast_smem_ptr_to_uint(staged)), "n"(kWarpBytes),
          "l"(uint64_t(cute::TMA::CacheHintSm90::EVICT_FIRST)), "r"(threadIdx.x % 32)
        : "memory");
  }

  // Waits until the last store has left shared memory.
  SUBCUBER_DEVICE void finish() {
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    __syncwarp();
  }

 private:
  SUBCUBER_DEVICE static unsigned long long descriptor(const char* operand) {
    return hopper::wgmma_descriptor(hopper::wgmma_address(operand), kCoreBytes, kCoreRowBytes, false);
  }

  SUBCUBER_DEVICE void issue_stage(unsigned (&sums)[kAccumulators], bool accumulate) {
    const auto a = descriptor(pipeline_.a(pipeline_.stage()) + warpgroup_ * kChunkBytes / 2),
               b = descriptor(pipeline_.b(pipeline_.stage()));
    pipeline_.wait_until_full();
    hopper::wgmma_begin();
    SUBCUBER_UNROLL for (int step = 0; step < kChunkSide / 32; ++step) {
      const int along_k = 2 * step * kCoreBytes / 16;
      hopper::wgmma<unsigned char, 2 * kChunkSide>(sums, a + along_k, b + along_k, accumulate || step > 0);
    }
    hopper::wgmma_commit();
  }

  Pipeline& pipeline_;
  int warpgroup_;
};

template <class Plan, class Engine>
SUBCUBER_DEVICE void produce(const Params<Plan>& params, const Work& work, typename Engine::Pipeline& pipeline) {
  for_each_item<Plan, Engine>(params, work, blockIdx.x, gridDim.x, [&](const Item& item) SUBCUBER_INLINE {
    pipeline.wait_until_empty();
    Engine::item_of_stage(pipeline) = item;
    SUBCUBER_NO_UNROLL for (int s = item.ops.first; s < item.ops.end; ++s) {
      if (Plan::tables().ops[s].kind != kProduct) continue;
      Operands from = operands_of(params, work, item, s);
      SUBCUBER_NO_UNROLL for (int k = 0; k < params.block_k; k += kChunkSide) {
        pipeline.wait_until_empty();
        pipeline.expect_loads();
        Engine::load_stage(pipeline, from, size_t(kChunkSide) * params.block_k);
        pipeline.advance();
        from.a += kChunkBytes, from.b += kChunkBytes;
      }
    }
  });
}

template <class Plan, class Engine>
SUBCUBER_DEVICE void run_wgmma(const Params<Plan>& params, const Work& work) {
  static_assert(Plan::SideRoutines::kCount == 0, "this engine spares no warps for jobs");
  using Pipeline = typename Engine::Pipeline;
  const auto multiply = [&](Pipeline& pipeline) SUBCUBER_INLINE {
    Engine engine(pipeline);
    run_chains(params, work, engine);
    engine.finish();
  };
  hopper::take_roles<Engine>(
      [&](Pipeline& pipeline) SUBCUBER_INLINE { produce<Plan, Engine>(params, work, pipeline); },
      [](unsigned, unsigned) {}, multiply);
}

}  // namespace subcuber::residues

// Hopper's persistent, warp-specialised kernel. Warp 0 feeds the ring through TMA, warps 1 to 3 run the launch's
// jobs, and warps 4 to 11 run its programs on an engine. One copy of the main loop serves every product.
#pragma once

#include <cutlass/arch/reg_reconfig.h>

#include <subcuber/combine.cuh>
#include <subcuber/hopper/ring.cuh>
#include <subcuber/sums.cuh>

namespace subcuber::hopper {

// Asks L2 for the slots that the combines from step `next` on will load.
template <class Plan, class Engine>
SUBCUBER_DEVICE void prefetch_slots(const Params& params, const Item& item, int next) {
  using Slot = Slots<Plan, Engine>;
  const auto tables = Plan::tables();
  SUBCUBER_NO_UNROLL for (; next < item.steps.end && tables.steps[next].operation == kCombine; ++next) {
    SUBCUBER_NO_UNROLL for (int t = tables.steps[next].terms.first; t < tables.steps[next].terms.end; ++t) {
      const char* slot = Slot::address(params, tables.terms[t].source, item);
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(slot), "n"(Slot::kBytes));
    }
  }
}

template <class Plan, class Engine>
SUBCUBER_DEVICE void feed(const Params& params, const Work& work, typename Engine::Ring& ring) {
  const auto tables = Plan::tables();
  for_each_item<Plan, Engine>(params, work, blockIdx.x, gridDim.x, [&](const Item& item) {
    const auto operand = [&](Range terms, bool is_a) {
      const Location& block = tables.terms[terms.first].source;
      const int batch = params.matrices[block.place].batch_stride ? item.batch : 0;
      const int side =
          is_a ? block.row * params.block_m + item.origin.row : block.col * params.block_n + item.origin.col;
      return Operand{&params.maps[block.place], side, (is_a ? block.col : block.row) * params.block_k, batch};
    };
    SUBCUBER_NO_UNROLL for (int s = item.steps.first; s < item.steps.end; ++s) {
      if (tables.steps[s].operation != kProduct) continue;
      const Operand a = operand(tables.steps[s].terms, true);
      Operand b = operand(tables.steps[s].b_terms, false);
      SUBCUBER_NO_UNROLL for (int turn = 0; turn < Engine::kTurns; ++turn, b.side += Engine::kTileN) {
        SUBCUBER_NO_UNROLL for (int k = 0; k < params.block_k; k += Engine::kTileK) {
          ring.wait_until_empty();
          ring.expect_loads();
          Engine::load_stage(ring, a, b, k);
          ring.advance();
        }
        if (Slots<Plan, Engine>::kExist && turn == 0) prefetch_slots<Plan, Engine>(params, item, s + 1);
      }
    }
  });
  // The cluster's other CTAs still arrive on this one's barriers, so it must outlive their last arrival.
  if constexpr (Engine::kCluster > 1) {
    SUBCUBER_NO_UNROLL for (int stage = 0; stage < Engine::kStages; ++stage, ring.advance()) ring.wait_until_empty();
  }
}

template <class Plan, class Engine>
SUBCUBER_DEVICE void run_programs(const Params& params, const Work& work, typename Engine::Ring& ring, int thread) {
  Engine engine(ring, thread);
  typename Plan::Acc accumulators[Engine::kAccumulators] = {};
  const int k_tiles = params.block_k / Engine::kTileK;
  for_each_item<Plan, Engine>(params, work, blockIdx.x, gridDim.x, [&](const Item& item) {
    SUBCUBER_NO_UNROLL for (int s = item.steps.first; s < item.steps.end; ++s) {
      const auto& step = Plan::tables().steps[s];
      if (step.operation == kProduct) engine.multiply(accumulators, k_tiles, step.keep != 0);
      else combine<Plan>(engine, accumulators, step, params, item, opaque(thread));
    }
  });
  engine.finish();
}

template <class Plan, class Engine>
SUBCUBER_DEVICE void run(const Params& params, const Work& work) {
  constexpr int kSideWarps = 3;
  // The three warpgroups share the 3 x 168 registers that a lane starts with. A job that spills what it has just
  // loaded must wait for the load, and then the launch waits for its jobs.
  constexpr int kFeedRegisters = Engine::kBesideJobs ? Engine::kSideRegisters : 40;
  constexpr int kEngineRegisters = (3 * 168 - kFeedRegisters) / 2;

  extern __shared__ __align__(1024) char shared[];
  typename Engine::Ring ring(shared, Engine::kStagingBytes);
  if (threadIdx.x == 0) ring.initialize(Engine::kReleases);
  if constexpr (Engine::kCluster > 1) cute::cluster_sync();
  else __syncthreads();

  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  if (warp <= kSideWarps) {
    cutlass::arch::warpgroup_reg_dealloc<kFeedRegisters>();
    if (warp > 0) run_side_jobs<Plan>(params, work, blockIdx.x * kSideWarps + warp - 1, gridDim.x * kSideWarps);
    else if (cute::elect_one_sync()) feed<Plan, Engine>(params, work, ring);
  } else {
    cutlass::arch::warpgroup_reg_alloc<kEngineRegisters>();
    run_programs<Plan, Engine>(params, work, ring, threadIdx.x - 128);
  }
}

}  // namespace subcuber::hopper

// Hopper's persistent, warp-specialised kernel. One thread of warp 0 is the producer of the pipeline, warps 1 to 3
// run the launch's jobs, and warps 4 to 11 multiply.
#pragma once

#include <cutlass/arch/reg_reconfig.h>

#include <subcuber/hopper/pipeline.cuh>

namespace subcuber::hopper {

// `run_jobs` gets the warp's number among those of the grid that run jobs, and their count. The others get the pipeline.
template <class Engine, class Produce, class RunJobs, class Multiply>
SUBCUBER_DEVICE void take_roles(Produce produce, RunJobs run_jobs, Multiply multiply) {
  constexpr int kSideWarps = 3;
  // The three warpgroups share the 3 x 168 registers that a lane starts with. A job that spills what it has just
  // loaded must wait for the load, and then the launch waits for its jobs.
  constexpr int kProducerRegisters = Engine::kBesideJobs ? Engine::kSideRegisters : 40;
  constexpr int kEngineRegisters = (3 * 168 - kProducerRegisters) / 2;

  extern __shared__ __align__(1024) char shared[];
  typename Engine::Pipeline pipeline(shared, Engine::kStagingBytes);
  if (threadIdx.x == 0) pipeline.initialize(Engine::kReleases);
  if constexpr (Engine::kCluster > 1) cute::cluster_sync();
  else __syncthreads();

  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  if (warp <= kSideWarps) {
    cutlass::arch::warpgroup_reg_dealloc<kProducerRegisters>();
    if (warp > 0) {
      run_jobs(blockIdx.x * kSideWarps + warp - 1, gridDim.x * kSideWarps);
    } else if (cute::elect_one_sync()) {
      produce(pipeline);
      // The cluster's other CTAs still arrive on this one's barriers, so it must outlive their last arrival.
      if constexpr (Engine::kCluster > 1) {
        SUBCUBER_NO_UNROLL for (int stage = 0; stage < Engine::kStages; ++stage, pipeline.advance()) {
          pipeline.wait_until_empty();
        }
      }
    }
  } else {
    cutlass::arch::warpgroup_reg_alloc<kEngineRegisters>();
    multiply(pipeline);
  }
}

}  // namespace subcuber::hopper

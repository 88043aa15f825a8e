// The kernel for every GPU from Volta on. CUTLASS's main loops synchronize the whole CTA, so no warp can be spared
// for a launch's jobs: they go to extra CTAs. Those come last, and so fill the multiprocessors that the programs'
// last wave leaves idle. No CTA waits for another, so any order is right.
#pragma once

#include <subcuber/portable/main_loop.cuh>
#include <subcuber/portable/register_slots.cuh>
#include <subcuber/portable/wide_stores.cuh>
#include <subcuber/jobs/sums.cuh>

namespace subcuber::portable {

template <class Plan, class Engine>
struct NoRegisterSlots {
  template <class... Arguments>
  SUBCUBER_DEVICE void combine(Arguments&&... arguments) {
    subcuber::combine<Plan>(arguments...);
  }
};

template <class Plan, class Engine>
SUBCUBER_DEVICE void run_programs(const Params<Plan>& params, const Work& work, unsigned ctas) {
  Engine engine(params);
  typename Engine::Accumulators accumulators = {};
  Either<(Plan::kRegisterSlots > 0), RegisterSlots<Plan, Engine>, NoRegisterSlots<Plan, Engine>> slots;
  const auto tables = Plan::tables();
  for_each_item<Plan, Engine>(params, work, blockIdx.x, ctas, [&](Item parked) {
    // A multistage loop needs nearly every register, so the item waits in local memory.
    if constexpr (Engine::kStages > 2) asm volatile("" ::"l"(&parked) : "memory");
    SUBCUBER_NO_UNROLL for (int s = parked.ops.first; s < parked.ops.end; ++s) {
      const Item item = parked;
      const auto& op = tables.ops[s];
      if (op.kind == kProduct) Engine::multiply(accumulators, params, tables.terms, op, item);
      else slots.combine(engine, accumulators.storage, op, params, item, opaque(threadIdx.x));
    }
  });
}

template <class Plan, class Engine>
SUBCUBER_DEVICE void run(const Params<Plan>& params, const Work& work) {
  constexpr int kWarps = Engine::kThreads / 32;
  const unsigned ctas = gridDim.x - (Plan::SideRoutines::kCount && work.job_groups ? Engine::kJobCtas : 0);
  if (!Plan::SideRoutines::kCount || blockIdx.x < ctas) {
    run_programs<Plan, WithWideStores<Plan, Engine>>(params, work, ctas);
  } else {
    run_side_jobs<Plan>(params, work, (blockIdx.x - ctas) * kWarps + threadIdx.x / 32, Engine::kJobCtas * kWarps);
  }
}

}  // namespace subcuber::portable

// A launch's jobs come in groups that share a routine: the compiled struct with their sums.
#pragma once

#include <subcuber/core/params.cuh>
#include <subcuber/core/tables.cuh>

namespace subcuber {

// Calls `run(Routine{}, jobs)` for each group, from the last one on if kBackwards.
template <class Plan, bool kBackwards = false, int... kNumbers, class... Each, class Run>
SUBCUBER_DEVICE void for_each_job_group(Routines<Numbered<kNumbers, Each>...>, const Work& work, Run run) {
  SUBCUBER_NO_UNROLL for (int g = 0; g < work.job_groups; ++g) {
    const int number = work.first_job_group + (kBackwards ? work.job_groups - 1 - g : g);
    [[maybe_unused]] const JobGroup group = Plan::tables().job_groups[number];
    ((group.routine == kNumbers ? run(Each{}, group.jobs) : void()), ...);
  }
}

}  // namespace subcuber

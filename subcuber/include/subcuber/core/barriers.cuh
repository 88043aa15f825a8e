// Barriers for some warps of a CTA. `thread` counts from the first warp that uses them.
#pragma once

#include <subcuber/core/vector.cuh>

namespace subcuber {

template <int kThreads>
SUBCUBER_DEVICE void sync_team(unsigned thread) {
  asm volatile("bar.sync %0, %1;" ::"r"(1 + thread / kThreads), "n"(kThreads) : "memory");
}

SUBCUBER_DEVICE void sync_warpgroup(unsigned thread) { sync_team<128>(thread); }

// Returns in how many threads the condition holds.
SUBCUBER_DEVICE int count_in_warpgroup(bool condition, unsigned thread) {
  int count;
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; bar.red.popc.u32 %0, %2, 128, p; }"
               : "=r"(count)
               : "r"(int(condition)), "r"(1 + thread / 128)
               : "memory");
  return __shfl_sync(~0u, count, 0);  // tells the compiler that the warp agrees
}

}  // namespace subcuber

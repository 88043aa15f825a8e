// Barriers for the 128 threads of one warpgroup. `thread` counts from the first warpgroup that uses them.
#pragma once

#include <subcuber/core/vector.cuh>

namespace subcuber::halves {

SUBCUBER_DEVICE void sync_warpgroup(unsigned thread) { asm volatile("bar.sync %0, 128;" ::"r"(1 + thread / 128) : "memory"); }

// Returns in how many threads the condition holds.
SUBCUBER_DEVICE int count_in_warpgroup(bool condition, unsigned thread) {
  int count;
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; bar.red.popc.u32 %0, %2, 128, p; }"
               : "=r"(count)
               : "r"(int(condition)), "r"(1 + thread / 128)
               : "memory");
  return __shfl_sync(~0u, count, 0);  // tells the compiler that the warp agrees
}

}  // namespace subcuber::halves

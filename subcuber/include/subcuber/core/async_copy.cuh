// Copies from global to shared memory by cp.async, from Ampere on.
#pragma once

#include <subcuber/core/vector.cuh>

namespace subcuber {

SUBCUBER_DEVICE unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// It stores zeros, and reads nothing, unless `is_inside`.
template <int kBytes>
SUBCUBER_DEVICE void copy_async(unsigned to, const void* from, bool is_inside = true) {
  const int bytes = is_inside ? kBytes : 0;
  if constexpr (kBytes == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes));
  else asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(kBytes), "r"(bytes));
}

}  // namespace subcuber

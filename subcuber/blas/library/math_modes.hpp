// The arithmetic that a caller has asked cuBLAS for. Each mode concerns one precision, but a handle holds it for both.
#pragma once

#include <cstdlib>

#include "product.hpp"

namespace subcuber::blas {
namespace {

// By number, since the headers of CUDA 12.8 lack some of them.
constexpr int kEmulatesSingle = 4, kEmulatesDouble = 8;

// The number in an environment variable. A program may set one after it has started.
long setting(const char* name, long otherwise = 0) {
  const char* const text = std::getenv(name);
  return text && *text ? std::strtol(text, nullptr, 0) : otherwise;
}

// `compute` is the type that an Ex routine or a descriptor names.
Reason read_math(Product& product, int mode, int compute) {
  const bool is_single = product.type->compute == CUBLAS_COMPUTE_32F;
  const int plain = mode & ~(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION | kEmulatesSingle | kEmulatesDouble);
  const bool asks_tf32 = is_single && (plain == CUBLAS_TF32_TENSOR_OP_MATH || compute == CUBLAS_COMPUTE_32F_FAST_TF32);
  const bool is_known = plain == CUBLAS_DEFAULT_MATH || plain == CUBLAS_TF32_TENSOR_OP_MATH;
  if (!is_known && (is_single || plain != CUBLAS_TENSOR_OP_MATH)) return kOtherMath;
  if (compute != product.type->compute && !(is_single && compute == CUBLAS_COMPUTE_32F_FAST_TF32)) return kOtherMath;
  if (mode & (is_single ? kEmulatesSingle : kEmulatesDouble) ||
      setting(is_single ? "CUBLAS_EMULATE_SINGLE_PRECISION" : "CUBLAS_EMULATE_DOUBLE_PRECISION")) {
    return kOtherMath;
  }
  const long forced = is_single ? setting("NVIDIA_TF32_OVERRIDE", -1) : 0;
  if (forced > 0) return "NVIDIA_TF32_OVERRIDE is set";
  product.allows_tf32 = asks_tf32 && forced < 0;
  return product.allows_tf32 && product.type->is_complex ? kTf32IsFaster : nullptr;
}

bool wants_determinism() { return std::getenv("CUBLAS_WORKSPACE_CONFIG"); }

}  // namespace
}  // namespace subcuber::blas

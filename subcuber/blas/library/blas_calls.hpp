// Reads the calls that take a cublasHandle_t. Only getters are ever called on it.
#pragma once

#include <optional>

#include "call_sites.hpp"
#include "product.hpp"

namespace subcuber::blas {
namespace {

// What only the Ex routines are told.
struct Method {
  std::optional<int> compute;
  int algorithm = CUBLAS_GEMM_DEFAULT;
};

Reason read_handle(Product& product, const Cublas& cublas, cublasHandle_t handle) {
  cublasPointerMode_t pointer_mode;
  cublasMath_t math;
  int multiprocessors;
  if (!handle || cublas.get_stream(handle, &product.stream) || cublas.get_pointer_mode(handle, &pointer_mode) ||
      cublas.get_math_mode(handle, &math) || cublas.get_multiprocessor_target(handle, &multiprocessors)) {
    return kBadArgument;
  }
  if ((math & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) != CUBLAS_DEFAULT_MATH) return kOtherMath;
  if (pointer_mode != CUBLAS_POINTER_MODE_HOST) return kScalarsOnDevice;
  return multiprocessors ? kSharesDevice : nullptr;
}

Reason read_gemm(Product& product, const Cublas& cublas, cublasHandle_t handle, int64_t m, int64_t n, int64_t k,
                 int64_t batch, const void* alpha, const BlasOperand& a, const BlasOperand& b, const void* beta,
                 const BlasOperand& c, Method method = {}) {
  SUBCUBER_PASS_ON(read_extents(product, a.type, m, n, k, batch));
  SUBCUBER_PASS_ON(read_operands(product, a, b, c));
  if (method.compute && *method.compute != product.type->compute) return kOtherMath;
  // Both leave the choice to cuBLAS, and CuPy passes the second.
  if (method.algorithm != CUBLAS_GEMM_DEFAULT && method.algorithm != CUBLAS_GEMM_DEFAULT_TENSOR_OP) {
    return "the caller chose an algorithm";
  }
  SUBCUBER_PASS_ON(read_handle(product, cublas, handle));
  return read_scalars(product, alpha, beta);
}

// syrk and herk, as the product of op(A) and its transpose.
Reason read_rank_update(Product& product, const Cublas& cublas, cublasHandle_t handle, bool is_hermitian, int triangle,
                        int64_t n, int64_t k, const void* alpha, const BlasOperand& a, const void* beta, const BlasOperand& c) {
  SUBCUBER_PASS_ON(read_extents(product, a.type, n, n, k, 1));
  const int transpose = is_hermitian ? CUBLAS_OP_C : CUBLAS_OP_T;
  if (product.type->is_complex && a.operation != CUBLAS_OP_N && a.operation != transpose) return kBadArgument;
  if (triangle != CUBLAS_FILL_MODE_LOWER && triangle != CUBLAS_FILL_MODE_UPPER) return kBadArgument;
  BlasOperand b = a;
  b.operation = a.operation == CUBLAS_OP_N ? transpose : CUBLAS_OP_N;
  SUBCUBER_PASS_ON(read_operands(product, a, b, c));
  product.flags |= triangle == CUBLAS_FILL_MODE_LOWER ? kSkipsUpper : kSkipsLower;
  if (is_hermitian) product.flags |= kRealDiagonal;
  SUBCUBER_PASS_ON(read_handle(product, cublas, handle));
  return read_scalars(product, alpha, beta, is_hermitian);
}

}  // namespace
}  // namespace subcuber::blas

// Reads the calls of gemm, syrk and herk, which are one product each. Only getters are ever called on their handle.
#pragma once

#include <optional>

#include "take.hpp"

namespace subcuber::blas {
namespace {

// What only the Ex routines are told.
struct Method {
  std::optional<int> compute;
  int algorithm = CUBLAS_GEMM_DEFAULT;
};

Reason read_handle(Call& call, Method method = {}) {
  const Cublas& cublas = call.binding.cublas;
  cublasPointerMode_t pointer_mode;
  cublasMath_t math;
  int multiprocessors;
  if (!call.handle || cublas.get_stream(call.handle, &call.stream) || cublas.get_pointer_mode(call.handle, &pointer_mode) ||
      cublas.get_math_mode(call.handle, &math) || cublas.get_multiprocessor_target(call.handle, &multiprocessors)) {
    return kBadArgument;
  }
  call.product.has_scalars_on_device = pointer_mode != CUBLAS_POINTER_MODE_HOST;
  SUBCUBER_PASS_ON(read_math(call.product, math, method.compute.value_or(call.product.type->compute)));
  // Both leave the choice to cuBLAS, and CuPy passes the second.
  if (method.algorithm != CUBLAS_GEMM_DEFAULT && method.algorithm != CUBLAS_GEMM_DEFAULT_TENSOR_OP) {
    return "the program chose an algorithm";
  }
  if (setting(kBatchInvariance)) return kWantsInvariance;
  return multiprocessors ? kSharesDevice : nullptr;
}

Outcome any_gemm(Call& call, cublasHandle_t handle, int64_t m, int64_t n, int64_t k, int64_t batch, const void* alpha,
                 const BlasOperand& a, const BlasOperand& b, const void* beta, const BlasOperand& c, Method method = {}) {
  call.handle = handle;
  SUBCUBER_PASS_ON(read_extents(call.product, a.type, m, n, k, batch));
  SUBCUBER_PASS_ON(read_operands(call.product, a, b, c));
  SUBCUBER_PASS_ON(read_handle(call, method));
  SUBCUBER_PASS_ON(read_scalars(call.product, alpha, beta));
  return take(call, call.product);
}

Outcome strided_gemm_ex(Call& call, cublasHandle_t handle, int op_a, int op_b, int64_t m, int64_t n, int64_t k,
                        const void* alpha, const void* a, int type_a, int64_t lda, int64_t step_a, const void* b, int type_b,
                        int64_t ldb, int64_t step_b, const void* beta, const void* c, int type_c, int64_t ldc, int64_t step_c,
                        int64_t batch, std::optional<int> compute, int algorithm) {
  return any_gemm(call, handle, m, n, k, batch, alpha, {a, type_a, op_a, lda, step_a}, {b, type_b, op_b, ldb, step_b}, beta,
                  {c, type_c, CUBLAS_OP_N, ldc, step_c}, {compute, algorithm});
}

Outcome gemm_ex(Call& call, cublasHandle_t handle, int op_a, int op_b, int64_t m, int64_t n, int64_t k, const void* alpha,
                const void* a, int type_a, int64_t lda, const void* b, int type_b, int64_t ldb, const void* beta,
                const void* c, int type_c, int64_t ldc, int compute, int algorithm) {
  return any_gemm(call, handle, m, n, k, 1, alpha, {a, type_a, op_a, lda}, {b, type_b, op_b, ldb}, beta,
                  {c, type_c, CUBLAS_OP_N, ldc}, {compute, algorithm});
}

Outcome gemm_ex_of_pointers(Call& call, cublasHandle_t handle, int op_a, int op_b, int64_t m, int64_t n, int64_t k,
                            const void* alpha, const void* a, int type_a, int64_t lda, const void* b, int type_b, int64_t ldb,
                            const void* beta, const void* c, int type_c, int64_t ldc, int64_t batch,
                            std::optional<int> compute, int algorithm) {
  call.product.has_pointer_arrays = true;
  return any_gemm(call, handle, m, n, k, batch, alpha, {a, type_a, op_a, lda}, {b, type_b, op_b, ldb}, beta,
                  {c, type_c, CUBLAS_OP_N, ldc}, {compute, algorithm});
}

Outcome strided_gemm(Call& call, cublasHandle_t handle, int op_a, int op_b, int64_t m, int64_t n, int64_t k, const void* alpha,
                     const void* a, int64_t lda, int64_t step_a, const void* b, int64_t ldb, int64_t step_b, const void* beta,
                     const void* c, int64_t ldc, int64_t step_c, int64_t batch) {
  const int type = call.binding.routine->type;
  return any_gemm(call, handle, m, n, k, batch, alpha, {a, type, op_a, lda, step_a}, {b, type, op_b, ldb, step_b}, beta,
                  {c, type, CUBLAS_OP_N, ldc, step_c});
}

Outcome gemm(Call& call, cublasHandle_t handle, int op_a, int op_b, int64_t m, int64_t n, int64_t k, const void* alpha,
             const void* a, int64_t lda, const void* b, int64_t ldb, const void* beta, const void* c, int64_t ldc) {
  return strided_gemm(call, handle, op_a, op_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
}

Outcome gemm_of_pointers(Call& call, cublasHandle_t handle, int op_a, int op_b, int64_t m, int64_t n, int64_t k,
                         const void* alpha, const void* a, int64_t lda, const void* b, int64_t ldb, const void* beta,
                         const void* c, int64_t ldc, int64_t batch) {
  call.product.has_pointer_arrays = true;
  return strided_gemm(call, handle, op_a, op_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, batch);
}

// Returns the operation that turns op(A) into its partner in a rank update, or -1 if `operation` is not valid there.
int partner_operation(const ElementType& type, bool is_hermitian, int operation) {
  const int transpose = is_hermitian ? CUBLAS_OP_C : CUBLAS_OP_T;
  return operation == CUBLAS_OP_N ? transpose : !type.is_complex || operation == transpose ? CUBLAS_OP_N : -1;
}

bool is_triangle(int mode) { return mode == CUBLAS_FILL_MODE_LOWER || mode == CUBLAS_FILL_MODE_UPPER; }

// syrk and herk, as the product of op(A) and its transpose.
template <bool kIsHermitian>
Outcome rank_update(Call& call, cublasHandle_t handle, int triangle, int operation, int64_t n, int64_t k, const void* alpha,
                    const void* a, int64_t lda, const void* beta, const void* c, int64_t ldc) {
  Product& product = call.product;
  const int type = call.binding.routine->type;
  call.handle = handle;
  SUBCUBER_PASS_ON(read_extents(product, type, n, n, k, 1));
  if (!is_triangle(triangle)) return kBadArgument;
  const BlasOperand partner{a, type, partner_operation(*product.type, kIsHermitian, operation), lda};
  SUBCUBER_PASS_ON(read_operands(product, {a, type, operation, lda}, partner, {c, type, CUBLAS_OP_N, ldc}));
  product.flags |= triangle == CUBLAS_FILL_MODE_LOWER ? kSkipsUpper : kSkipsLower;
  if (kIsHermitian) product.flags |= kRealDiagonal;
  SUBCUBER_PASS_ON(read_handle(call));
  if (product.allows_tf32) return kTf32IsFaster;
  SUBCUBER_PASS_ON(read_scalars(product, alpha, beta, kIsHermitian));
  return take(call, product);
}

}  // namespace
}  // namespace subcuber::blas

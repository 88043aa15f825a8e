// The routines that the preloaded library defines in the real ones' place. Each is checked against NVIDIA's header.

#include "blas_calls.hpp"
#include "lt_calls.hpp"
#include "stats.hpp"

namespace subcuber::blas {
namespace {

template <class Read>
Outcome attempt(Product& product, const Cublas& cublas, Read read) {
  if (cublas.major_version != 12 && cublas.major_version != 13) return "this cuBLAS is neither 12 nor 13";
  SUBCUBER_PASS_ON(read(product, cublas));
  try {
    return take(product);
  } catch (const std::exception&) {
    return "the host is out of memory or threads";
  }
}

// `read` fills in the Product. Unless that is taken, cuBLAS gets the very same arguments.
template <class Read, class... Arguments>
cublasStatus_t intercept(const char* routine, const void* caller, Read read, Arguments... arguments) {
  const Cublas cublas = real_at<Cublas>({routine, caller});
  if (!cublas.function) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (!cublas.calls_itself) {
    Product product{};
    const Outcome outcome = attempt(product, cublas, read);
    stats().count(routine, product, outcome);
    if (outcome.kind == Outcome::kTaken) return CUBLAS_STATUS_SUCCESS;
    if (outcome.kind == Outcome::kFailed) return CUBLAS_STATUS_EXECUTION_FAILED;
  }
  return reinterpret_cast<cublasStatus_t (*)(Arguments...)>(cublas.function)(arguments...);
}

}  // namespace
}  // namespace subcuber::blas

using namespace subcuber::blas;

// The body of a routine: how to read it, and then its arguments.
#define INTERCEPT(reading, ...)                                                      \
  const auto read = [&](Product& product, const Cublas& cublas) { return reading; }; \
  return intercept(__func__, __builtin_return_address(0), read, __VA_ARGS__)

#define GEMM(name, Int, Element, type)                                                                                \
  cublasStatus_t name(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, Int m, Int n, Int k,     \
                      const Element* alpha, const Element* a, Int lda, const Element* b, Int ldb, const Element* beta, \
                      Element* c, Int ldc) {                                                                          \
    INTERCEPT(read_gemm(product, cublas, handle, m, n, k, 1, alpha, {a, type, op_a, lda}, {b, type, op_b, ldb}, beta, \
                        {c, type, CUBLAS_OP_N, ldc}),                                                                 \
              handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);                                      \
  }

#define BATCHED_GEMM(name, Int, Element, type)                                                                        \
  cublasStatus_t name(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, Int m, Int n, Int k,     \
                      const Element* alpha, const Element* a, Int lda, long long step_a, const Element* b, Int ldb,   \
                      long long step_b, const Element* beta, Element* c, Int ldc, long long step_c, Int batch) {      \
    INTERCEPT(read_gemm(product, cublas, handle, m, n, k, batch, alpha, {a, type, op_a, lda, step_a},                 \
                        {b, type, op_b, ldb, step_b}, beta, {c, type, CUBLAS_OP_N, ldc, step_c}),                     \
              handle, op_a, op_b, m, n, k, alpha, a, lda, step_a, b, ldb, step_b, beta, c, ldc, step_c, batch);       \
  }

#define GEMM_EX(name, Int)                                                                                            \
  cublasStatus_t name(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, Int m, Int n, Int k,     \
                      const void* alpha, const void* a, cudaDataType type_a, Int lda, const void* b,                  \
                      cudaDataType type_b, Int ldb, const void* beta, void* c, cudaDataType type_c, Int ldc,          \
                      cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {                                      \
    INTERCEPT(read_gemm(product, cublas, handle, m, n, k, 1, alpha, {a, type_a, op_a, lda}, {b, type_b, op_b, ldb},   \
                        beta, {c, type_c, CUBLAS_OP_N, ldc}, {compute, algorithm}),                                   \
              handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, b, type_b, ldb, beta, c, type_c, ldc, compute,      \
              algorithm);                                                                                             \
  }

#define BATCHED_GEMM_EX(name, Int)                                                                                    \
  cublasStatus_t name(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, Int m, Int n, Int k,     \
                      const void* alpha, const void* a, cudaDataType type_a, Int lda, long long step_a,               \
                      const void* b, cudaDataType type_b, Int ldb, long long step_b, const void* beta, void* c,       \
                      cudaDataType type_c, Int ldc, long long step_c, Int batch, cublasComputeType_t compute,         \
                      cublasGemmAlgo_t algorithm) {                                                                   \
    INTERCEPT(read_gemm(product, cublas, handle, m, n, k, batch, alpha, {a, type_a, op_a, lda, step_a},               \
                        {b, type_b, op_b, ldb, step_b}, beta, {c, type_c, CUBLAS_OP_N, ldc, step_c},                  \
                        {compute, algorithm}),                                                                        \
              handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, step_a, b, type_b, ldb, step_b, beta, c, type_c,    \
              ldc, step_c, batch, compute, algorithm);                                                                \
  }

#define RANK_UPDATE(name, Int, Element, type, Scalar, is_hermitian)                                                   \
  cublasStatus_t name(cublasHandle_t handle, cublasFillMode_t triangle, cublasOperation_t op, Int n, Int k,           \
                      const Scalar* alpha, const Element* a, Int lda, const Scalar* beta, Element* c, Int ldc) {      \
    INTERCEPT(read_rank_update(product, cublas, handle, is_hermitian, triangle, n, k, alpha, {a, type, op, lda},      \
                               beta, {c, type, CUBLAS_OP_N, ldc}),                                                    \
              handle, triangle, op, n, k, alpha, a, lda, beta, c, ldc);                                               \
  }

#define IN_BOTH_WIDTHS(ROUTINE, name, ...) ROUTINE(name, int, __VA_ARGS__) ROUTINE(name##_64, int64_t, __VA_ARGS__)

#define TYPED_ROUTINES(letter, Element, type)                                      \
  IN_BOTH_WIDTHS(GEMM, cublas##letter##gemm_v2, Element, type)                     \
  IN_BOTH_WIDTHS(BATCHED_GEMM, cublas##letter##gemmStridedBatched, Element, type) \
  IN_BOTH_WIDTHS(RANK_UPDATE, cublas##letter##syrk_v2, Element, type, Element, false)

extern "C" {

TYPED_ROUTINES(S, float, CUDA_R_32F)
TYPED_ROUTINES(D, double, CUDA_R_64F)
TYPED_ROUTINES(C, cuComplex, CUDA_C_32F)
TYPED_ROUTINES(Z, cuDoubleComplex, CUDA_C_64F)
IN_BOTH_WIDTHS(RANK_UPDATE, cublasCherk_v2, cuComplex, CUDA_C_32F, float, true)
IN_BOTH_WIDTHS(RANK_UPDATE, cublasZherk_v2, cuDoubleComplex, CUDA_C_64F, double, true)
GEMM_EX(cublasGemmEx, int)
GEMM_EX(cublasGemmEx_64, int64_t)
BATCHED_GEMM_EX(cublasGemmStridedBatchedEx, int)
BATCHED_GEMM_EX(cublasGemmStridedBatchedEx_64, int64_t)

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  INTERCEPT(read_lt_matmul(product, cublas, handle, operation, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d,
                           d_layout, algorithm, workspace, workspace_bytes, stream),
            handle, operation, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, algorithm, workspace,
            workspace_bytes, stream);
}

// The driver takes back idle workspace by itself, but does not wait for that of a product which is still queued.
cudaError_t cudaMalloc(void** address, size_t bytes) {
  const Allocator real = real_at<Allocator>({__func__, __builtin_return_address(0)});
  if (!real.function) return cudaErrorInitializationError;
  const cudaError_t status = real.function(address, bytes);
  if (status != cudaErrorMemoryAllocation || !Workspaces::all().give_back()) return status;
  real.clear_error();
  return real.function(address, bytes);
}

}  // extern "C"

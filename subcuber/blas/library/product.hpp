// A call of any of cuBLAS's routines in one form, and the checks that all of them share.
#pragma once

#include <complex>
#include <memory>

#include <subcuber/host/checks.hpp>

#include "binding.hpp"

namespace subcuber::blas {
namespace {

// Why a call is passed on, in the report's words. Null where nothing speaks against taking it.
using Reason = const char*;

constexpr Reason kSmall = "the product is small", kOtherType = "the type is not f32, f64, c64 or c128",
                 kBadArgument = "an argument is not valid, or not understood",
                 kMixedTypes = "the matrices differ in type", kScalarsOnDevice = "alpha and beta are on the device",
                 kOtherMath = "the program asked for pedantic, emulated or 16-bit math",
                 kTf32IsFaster = "the program allows TF32, where only real gemm gains",
                 kSharesDevice = "the program limits the number of multiprocessors",
                 kWantsInvariance = "the program asked for results that do not depend on the batch";
constexpr const char* kBatchInvariance = "CUBLAS_BATCH_INVARIANCE_FLAGS";

struct Outcome {
  enum Kind { kPassedOn, kTaken, kFailed };  // after kFailed, C may be neither what it was nor the result

  Outcome(Reason reason, std::shared_ptr<const void> owner = nullptr) : text(reason), owner(std::move(owner)) {}
  static Outcome taken() { return failed("", CUBLAS_STATUS_SUCCESS); }
  static Outcome failed(Reason reason, int status) {
    Outcome outcome(reason);
    outcome.kind = status ? kFailed : kTaken, outcome.status = status;
    return outcome;
  }

  Kind kind = kPassedOn;
  int status = CUBLAS_STATUS_SUCCESS;
  const char* text;
  std::shared_ptr<const void> owner;  // of the text
};

#define SUBCUBER_PASS_ON(call)                       \
  do {                                               \
    if (const Reason reason = (call)) return reason; \
  } while (false)

// Below these there is too little to gain, and the `subcuber run` process is not asked.
constexpr int64_t kLeastSide = 64;
constexpr double kLeastMultiplications = 1 << 27;

struct ElementType {
  cudaDataType id;
  char name[8];
  int bytes;
  bool is_complex;
  cublasComputeType_t compute;

  std::complex<double> read(const void* scalar, bool is_real) const {
    const auto part = [&](int number) -> double {
      if (compute == CUBLAS_COMPUTE_32F) return static_cast<const float*>(scalar)[number];
      return static_cast<const double*>(scalar)[number];
    };
    return {part(0), is_complex && !is_real ? part(1) : 0};
  }
};

constexpr ElementType kElementTypes[] = {{CUDA_R_32F, "f32", 4, false, CUBLAS_COMPUTE_32F},
                                         {CUDA_R_64F, "f64", 8, false, CUBLAS_COMPUTE_64F},
                                         {CUDA_C_32F, "c64", 8, true, CUBLAS_COMPUTE_32F},
                                         {CUDA_C_64F, "c128", 16, true, CUBLAS_COMPUTE_64F}};

const ElementType* element_type(int id) {
  for (const ElementType& each : kElementTypes) {
    if (each.id == id) return &each;
  }
  return nullptr;
}

// C = alpha A B + beta C + a bias, which is one contiguous line of C.
struct Product {
  const ElementType* type;
  subcuber_problem size;
  int flags;     // of `Flag`
  bool is_gram;  // B is A's transpose, in the same memory
  bool allows_tf32;
  bool is_in_solve;  // it is an update of a triangular solve
  void *a, *b, *c, *bias;
  std::complex<double> alpha, beta;
  // staging.hpp sees to the rest.
  bool has_pointer_arrays, has_scalars_on_device;
  const void *device_alpha, *device_beta;
  void* addend;  // what beta multiplies, if that is not C, or if there is a bias too
  subcuber_strides addend_strides;
};

// One call of the program's.
struct Call {
  const Binding& binding;
  cublasHandle_t handle;  // null in cuBLASLt
  cudaStream_t stream;
  Product product;
};

// A matrix as its routine describes it, before `operation` is applied.
struct BlasOperand {
  const void* data;
  int type, operation;
  int64_t leading, batch_stride = 0;
  bool is_row_major = false;
};

// This comes first, so that most calls which are passed on are read no further.
Reason read_extents(Product& product, int type, int64_t m, int64_t n, int64_t k, int64_t batch) {
  product.size.m = m, product.size.n = n, product.size.k = k, product.size.batch = batch;
  if (!(product.type = element_type(type))) return kOtherType;
  if (std::min({m, n, k, batch}) < 0 || std::max({m, n, k, batch}) > INT_MAX) return kBadArgument;
  const bool is_small = std::min({m, n, k}) < kLeastSide || double(m) * n * k * batch < kLeastMultiplications;
  return is_small ? kSmall : nullptr;
}

// `rows` and `cols` are those after the operation.
Reason read_strides(const Product& product, const BlasOperand& operand, int64_t rows, int64_t cols,
                    subcuber_strides& strides) {
  if (operand.type != product.type->id) return kMixedTypes;
  const bool is_known = operand.operation >= CUBLAS_OP_N && operand.operation <= CUBLAS_OP_C;
  const bool has_contiguous_rows = operand.is_row_major == (operand.operation == CUBLAS_OP_N);
  const int64_t batch_stride = product.size.batch > 1 ? operand.batch_stride : 0;
  if (operand.leading < (has_contiguous_rows ? cols : rows) || operand.leading > INT_MAX) return kBadArgument;
  const int alignment = product.has_pointer_arrays ? sizeof(void*) : product.type->bytes;
  if (!operand.data || !host::is_aligned(operand.data, alignment)) return kBadArgument;
  if (!is_known || batch_stride < 0) return kBadArgument;
  strides = {has_contiguous_rows ? operand.leading : 1, has_contiguous_rows ? 1 : operand.leading, batch_stride};
  return nullptr;
}

Reason read_operands(Product& product, const BlasOperand& a, const BlasOperand& b, const BlasOperand& c) {
  subcuber_problem& size = product.size;
  SUBCUBER_PASS_ON(read_strides(product, a, size.m, size.k, size.a));
  SUBCUBER_PASS_ON(read_strides(product, b, size.k, size.n, size.b));
  SUBCUBER_PASS_ON(read_strides(product, c, size.m, size.n, size.c));
  product.a = const_cast<void*>(a.data), product.b = const_cast<void*>(b.data), product.c = const_cast<void*>(c.data);
  if (product.type->is_complex && a.operation == CUBLAS_OP_C) product.flags |= kConjugatesA;
  if (product.type->is_complex && b.operation == CUBLAS_OP_C) product.flags |= kConjugatesB;
  if (product.has_pointer_arrays) return nullptr;
  product.is_gram = a.data == b.data && size.m == size.n && size.a.row == size.b.col && size.a.col == size.b.row &&
                    size.a.batch == size.b.batch;
  const bool overlaps = c.data == a.data || c.data == b.data || host::may_overlap_itself(size);
  return overlaps ? "C may overlap itself, A or B" : nullptr;
}

Reason read_scalars(Product& product, const void* alpha, const void* beta, bool are_real = false, bool is_beta_real = false) {
  if (!alpha || !beta) return kBadArgument;
  if (product.has_scalars_on_device) {
    product.device_alpha = alpha, product.device_beta = beta, product.alpha = 1;
    return nullptr;
  }
  product.alpha = product.type->read(alpha, are_real), product.beta = product.type->read(beta, are_real || is_beta_real);
  if (!std::isfinite(std::abs(product.alpha)) || !std::isfinite(std::abs(product.beta))) {
    return "alpha or beta is not finite";
  }
  return product.alpha == 0.0 ? "alpha is 0" : nullptr;
}

// As C^T = B^T A^T, if that makes C's rows contiguous. Kernels store only rows as vectors.
Product with_row_major_c(Product product) {
  subcuber_problem& size = product.size;
  if (size.c.col == 1) return product;
  std::swap(size.m, size.n), std::swap(size.a, size.b), std::swap(product.a, product.b);
  for (subcuber_strides* each : {&size.a, &size.b, &size.c, &product.addend_strides}) std::swap(each->row, each->col);
  for (const int pair : {kConjugatesA | kConjugatesB, kSkipsUpper | kSkipsLower}) {
    if (const int set = product.flags & pair; set && set != pair) product.flags ^= pair;
  }
  return product;
}

}  // namespace
}  // namespace subcuber::blas

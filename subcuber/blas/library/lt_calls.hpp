// Reads a call of cublasLtMatmul from its descriptors.
#pragma once

#include "take.hpp"

namespace subcuber::blas {
namespace {

// One descriptor's attributes. Those that this version of cuBLAS does not have keep their defaults.
template <class Descriptor, class Name>
struct Attributes {
  cublasStatus_t (*getter)(Descriptor, Name, void*, size_t, size_t*);
  Descriptor descriptor;

  template <class Value>
  Value get(int name, Value otherwise) const {
    Value value;
    size_t written;
    return getter(descriptor, Name(name), &value, sizeof(value), &written) ? otherwise : value;
  }
};

using OperationAttributes = Attributes<cublasLtMatmulDesc_t, cublasLtMatmulDescAttributes_t>;
using LayoutAttributes = Attributes<cublasLtMatrixLayout_t, cublasLtMatrixLayoutAttribute_t>;

// By number, since the headers of CUDA 12.8 lack some of them.
constexpr int kBatchMode = 8, kInvarianceFlags = 41, kInvarianceUnset = 0x8000;
constexpr int kScalePointers[] = {17, 18, 19, 20, 21, 36};  // of A, B, C and D, D's largest value, and D's own scales
constexpr int kScaleModes[] = {31, 32, 33, 34, 37};

struct LtMatrix {
  const void* data;
  LayoutAttributes layout;
  int operation = CUBLAS_OP_N;

  int type() const { return layout.get<int32_t>(CUBLASLT_MATRIX_LAYOUT_TYPE, -1); }
  int64_t batch() const { return layout.get<int32_t>(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, -1); }
  int64_t rows() const { return side(operation == CUBLAS_OP_N); }
  int64_t cols() const { return side(operation != CUBLAS_OP_N); }

  int64_t side(bool stored_rows) const {
    return layout.get<int64_t>(stored_rows ? CUBLASLT_MATRIX_LAYOUT_ROWS : CUBLASLT_MATRIX_LAYOUT_COLS, -1);
  }

  Reason read(int64_t expected_rows, int64_t expected_cols, int64_t expected_batch, BlasOperand& operand) const {
    if (rows() != expected_rows || cols() != expected_cols || batch() != expected_batch) return kBadArgument;
    const int order = layout.get<int32_t>(CUBLASLT_MATRIX_LAYOUT_ORDER, -1);
    if ((order != CUBLASLT_ORDER_COL && order != CUBLASLT_ORDER_ROW) ||
        layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET, 0) || layout.get<int32_t>(kBatchMode, 0)) {
      return "a matrix is tiled, planar or an array of pointers";
    }
    const int64_t leading = layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_LD, -1);
    const int64_t batch_stride = layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, -1);
    operand = {data, type(), operation, leading, batch_stride, order == CUBLASLT_ORDER_ROW};
    return nullptr;
  }
};

Reason read_operation(Product& product, const OperationAttributes& operation) {
  const ElementType& type = *product.type;
  SUBCUBER_PASS_ON(read_math(product, CUBLAS_DEFAULT_MATH, operation.get<int32_t>(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, -1)));
  const int pointer_mode = operation.get<int32_t>(CUBLASLT_MATMUL_DESC_POINTER_MODE, -1);
  product.has_scalars_on_device = pointer_mode == CUBLASLT_POINTER_MODE_DEVICE;
  if (pointer_mode != CUBLASLT_POINTER_MODE_HOST && !product.has_scalars_on_device) return "alpha is a vector";
  const int invariance = operation.get<int32_t>(kInvarianceFlags, kInvarianceUnset);
  if (invariance == kInvarianceUnset ? setting(kBatchInvariance) : invariance) return kWantsInvariance;
  if (operation.get<int32_t>(CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, 0)) return kSharesDevice;
  bool is_plain = operation.get<int32_t>(CUBLASLT_MATMUL_DESC_SCALE_TYPE, -1) == type.id &&
                  operation.get<int32_t>(CUBLASLT_MATMUL_DESC_TRANSC, -1) == CUBLAS_OP_N &&
                  operation.get<int32_t>(CUBLASLT_MATMUL_DESC_FILL_MODE, -1) == CUBLAS_FILL_MODE_FULL;
  for (int name : kScalePointers) is_plain = is_plain && !operation.get<void*>(name, nullptr);
  for (int name : kScaleModes) is_plain = is_plain && !operation.get<int32_t>(name, 0);
  return is_plain ? nullptr : kBadArgument;
}

Reason read_epilogue(Product& product, const OperationAttributes& operation) {
  const int epilogue = operation.get<int32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, -1);
  if (epilogue == CUBLASLT_EPILOGUE_DEFAULT) return nullptr;
  if (epilogue != CUBLASLT_EPILOGUE_BIAS) return "the epilogue is more than a bias";
  if (product.has_scalars_on_device) return kScalarsOnDevice;
  product.bias = operation.get<void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, nullptr);
  const int type = operation.get<int32_t>(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, -1);
  if (type != -1 && type != product.type->id) return kMixedTypes;
  if (!product.bias || product.type->is_complex || product.size.c.row != 1) return kBadArgument;
  if (product.size.batch > 1 && operation.get<int64_t>(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, -1)) {
    return "each product of the batch has its own bias";
  }
  return host::is_aligned(product.bias, host::kAlignment) ? nullptr : "the bias is not aligned to 16 bytes";
}

// The caller's algorithm and workspace are how cuBLAS would compute it, so neither is used.
Outcome lt_matmul(Call& call, cublasLtHandle_t handle, cublasLtMatmulDesc_t descriptor, const void* alpha, const void* a_data,
                  cublasLtMatrixLayout_t a_layout, const void* b_data, cublasLtMatrixLayout_t b_layout, const void* beta,
                  const void* c_data, cublasLtMatrixLayout_t c_layout, void* d_data, cublasLtMatrixLayout_t d_layout,
                  const cublasLtMatmulAlgo_t*, void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  if (!handle || !descriptor || !a_layout || !b_layout || !c_layout || !d_layout) return kBadArgument;
  Product& product = call.product;
  const Cublas& cublas = call.binding.cublas;
  call.stream = stream;
  const OperationAttributes operation{cublas.get_operation_attribute, descriptor};
  const auto getter = cublas.get_layout_attribute;
  const LtMatrix a{a_data, {getter, a_layout}, operation.get<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, -1)};
  const LtMatrix b{b_data, {getter, b_layout}, operation.get<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, -1)};
  const LtMatrix c{c_data ? c_data : d_data, {getter, c_layout}}, d{d_data, {getter, d_layout}};
  const int64_t m = d.rows(), n = d.cols(), k = a.cols(), batch = d.batch();
  SUBCUBER_PASS_ON(read_extents(product, a.type(), m, n, k, batch));
  if (workspace_bytes && !(workspace && host::is_aligned(workspace, host::kAlignment))) return kBadArgument;

  BlasOperand left, right, addend, result;
  SUBCUBER_PASS_ON(a.read(m, k, batch, left));
  SUBCUBER_PASS_ON(b.read(k, n, batch, right));
  SUBCUBER_PASS_ON(c.read(m, n, batch, addend));
  SUBCUBER_PASS_ON(d.read(m, n, batch, result));
  SUBCUBER_PASS_ON(read_operands(product, left, right, result));
  subcuber_strides& in_c = product.addend_strides;
  const subcuber_strides& in_d = product.size.c;
  SUBCUBER_PASS_ON(read_strides(product, addend, m, n, in_c));
  const bool lie_alike = in_c.row == in_d.row && in_c.col == in_d.col && in_c.batch == in_d.batch;
  if (addend.is_row_major != result.is_row_major || (c_data == d_data && !lie_alike)) return kBadArgument;

  SUBCUBER_PASS_ON(read_operation(product, operation));
  SUBCUBER_PASS_ON(read_scalars(product, alpha, beta));
  SUBCUBER_PASS_ON(read_epilogue(product, operation));
  // A kernel adds one thing, which is D or the bias.
  const bool reads_c = product.has_scalars_on_device || product.beta != 0.0;
  if (reads_c && (c_data != d_data || product.bias) && !(product.addend = const_cast<void*>(c_data))) return kBadArgument;
  return take(call, product);
}

}  // namespace
}  // namespace subcuber::blas

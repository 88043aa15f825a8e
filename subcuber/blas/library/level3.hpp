// The routines with a triangular or symmetric matrix, each as a recursion on that matrix.
#pragma once

#include "recursion.hpp"

namespace subcuber::blas {
namespace {

// Checks all of the call, as a product that has its matrices' shapes, so that no error shows only after a part has run.
Reason read_level3(Call& call, cublasHandle_t handle, int triangle, int64_t m, int64_t n, int64_t k, const void* alpha,
                   const BlasOperand& a, const BlasOperand& b, const void* beta, const BlasOperand& c,
                   bool is_beta_real = false) {
  Product& product = call.product;
  call.handle = handle;
  SUBCUBER_PASS_ON(read_extents(product, a.type, m, n, k, 1));
  if (!is_triangle(triangle)) return kBadArgument;
  SUBCUBER_PASS_ON(read_strides(product, a, m, k, product.size.a));
  SUBCUBER_PASS_ON(read_strides(product, b, k, n, product.size.b));
  SUBCUBER_PASS_ON(read_strides(product, c, m, n, product.size.c));
  SUBCUBER_PASS_ON(read_handle(call));
  if (product.allows_tf32) return kTf32IsFaster;
  if (product.has_scalars_on_device) return kScalarsOnDevice;
  return read_scalars(product, alpha, beta, false, is_beta_real);
}

// A square matrix on one side of B, which gives C.
struct Sided {
  bool is_left;
  int64_t m, n;
  BlasOperand a, b, c;

  Reason read(Call& call, cublasHandle_t handle, int side, int triangle, const void* alpha, const void* beta) const {
    SUBCUBER_PASS_ON(read_level3(call, handle, triangle, m, n, size(), alpha, is_left ? a : b, is_left ? b : a, beta, c));
    return is_left || side == CUBLAS_SIDE_RIGHT ? nullptr : kBadArgument;
  }

  int64_t size() const { return is_left ? m : n; }
  int64_t rows(Range range) const { return is_left ? range.count : m; }
  int64_t cols(Range range) const { return is_left ? n : range.count; }

  // The lines of B or C that go with these indices.
  BlasOperand part(const Recursion& recursion, const BlasOperand& matrix, Range range) const {
    return recursion.from(matrix, is_left ? range.first : 0, is_left ? 0 : range.first);
  }

  // Adds what B's lines `source` give to C's lines `target`. `square` is A, or its transpose.
  Update update(const Recursion& recursion, const BlasOperand& square, Range source, Range target, Number alpha,
                Number beta) const {
    const BlasOperand lines = part(recursion, b, source);
    const BlasOperand block = recursion.from(square, (is_left ? target : source).first, (is_left ? source : target).first);
    return {rows(target), cols(target), source.count, alpha, is_left ? block : lines, is_left ? lines : block, beta,
            part(recursion, c, target)};
  }

  // Whether the stored block of op(A) leads from the low indices to the high ones.
  bool leads_up(int triangle) const {
    return is_left == ((triangle == CUBLAS_FILL_MODE_LOWER) == (a.operation == CUBLAS_OP_N));
  }
};

// trsm, which overwrites B, and trmm.
Outcome triangular(Call& call, bool solves, cublasHandle_t handle, int side, int triangle, int diagonal, const void* alpha,
                   const Sided& sided) {
  SUBCUBER_PASS_ON(sided.read(call, handle, side, triangle, alpha, alpha));
  if (diagonal != CUBLAS_DIAG_UNIT && diagonal != CUBLAS_DIAG_NON_UNIT) return kBadArgument;
  if (sided.b.data == sided.c.data && sided.b.leading != sided.c.leading) return kBadArgument;
  call.product.is_in_solve = solves;
  Recursion recursion(call);
  const auto in_order = [&](Range low, Range high) {
    return sided.leads_up(triangle) ? std::pair(low, high) : std::pair(high, low);
  };
  const auto update = [&](Range low, Range high, Number factor = 1) {
    const auto [source, target] = in_order(low, high);
    return sided.update(recursion, sided.a, source, target, solves ? -1 : factor, solves ? factor : 1);
  };
  const auto split = [&](Range low, Range high, Number factor, const auto& next) {
    const auto [source, target] = in_order(low, high);
    next(solves ? source : target, factor);  // in place, a product needs the source as it was
    recursion.run(update(low, high, factor));
    next(solves ? target : source, solves ? 1 : factor);
  };
  const auto whole = [&](Range range, Number factor) {
    recursion.leaf(side, triangle, sided.a.operation, diagonal, sided.rows(range), sided.cols(range),
                   recursion.scalar(factor).address(), recursion.from(sided.a, range.first, range.first).data, sided.a.leading,
                   sided.part(recursion, sided.b, range).data, sided.b.leading,
                   sided.part(recursion, sided.c, range).data, sided.c.leading);  // trsm has no use for the last two
  };
  return recursion.halve(sided.size(), call.product.alpha, update, split, whole);
}

Outcome triangular_solve(Call& call, cublasHandle_t handle, int side, int triangle, int operation, int diagonal, int64_t m,
                         int64_t n, const void* alpha, const void* a, int64_t lda, const void* b, int64_t ldb) {
  const int type = call.binding.routine->type;
  const BlasOperand lines{b, type, CUBLAS_OP_N, ldb};
  return triangular(call, true, handle, side, triangle, diagonal, alpha,
                    {side == CUBLAS_SIDE_LEFT, m, n, {a, type, operation, lda}, lines, lines});
}

Outcome triangular_product(Call& call, cublasHandle_t handle, int side, int triangle, int operation, int diagonal, int64_t m,
                           int64_t n, const void* alpha, const void* a, int64_t lda, const void* b, int64_t ldb, const void* c,
                           int64_t ldc) {
  const int type = call.binding.routine->type;
  return triangular(
      call, false, handle, side, triangle, diagonal, alpha,
      {side == CUBLAS_SIDE_LEFT, m, n, {a, type, operation, lda}, {b, type, CUBLAS_OP_N, ldb}, {c, type, CUBLAS_OP_N, ldc}});
}

// symm and hemm.
template <bool kIsHermitian>
Outcome symmetric_product(Call& call, cublasHandle_t handle, int side, int triangle, int64_t m, int64_t n, const void* alpha,
                          const void* a, int64_t lda, const void* b, int64_t ldb, const void* beta, const void* c,
                          int64_t ldc) {
  const int type = call.binding.routine->type;
  const Sided sided{side == CUBLAS_SIDE_LEFT,   m, n, {a, type, CUBLAS_OP_N, lda}, {b, type, CUBLAS_OP_N, ldb},
                    {c, type, CUBLAS_OP_N, ldc}};
  SUBCUBER_PASS_ON(sided.read(call, handle, side, triangle, alpha, beta));
  Recursion recursion(call);
  const BlasOperand mirrored{a, type, kIsHermitian ? CUBLAS_OP_C : CUBLAS_OP_T, lda};
  const auto update = [&](Range source, Range target) {
    const bool is_stored = sided.leads_up(triangle) == (source.first < target.first);
    return sided.update(recursion, is_stored ? sided.a : mirrored, source, target, call.product.alpha, 1);
  };
  const auto split = [&](Range low, Range high, Number factor, const auto& next) {
    next(low, factor), next(high, factor);
    recursion.run(update(low, high)), recursion.run(update(high, low));
  };
  const auto whole = [&](Range range, Number) {
    recursion.leaf(side, triangle, sided.rows(range), sided.cols(range), alpha,
                   recursion.from(sided.a, range.first, range.first).data, lda, sided.part(recursion, sided.b, range).data, ldb,
                   beta, sided.part(recursion, sided.c, range).data, ldc);
  };
  return recursion.halve(sided.size(), 1, update, split, whole);
}

// syr2k and her2k, which add the product's transpose too, and syrkx and herkx, which do not.
template <bool kIsHermitian, bool kAddsTranspose>
Outcome triangle_update(Call& call, cublasHandle_t handle, int triangle, int operation, int64_t n, int64_t k, const void* alpha,
                        const void* a, int64_t lda, const void* b, int64_t ldb, const void* beta, const void* c, int64_t ldc) {
  const int type = call.binding.routine->type, partner = partner_operation(*element_type(type), kIsHermitian, operation);
  const BlasOperand rows[] = {{a, type, operation, lda}, {b, type, operation, ldb}}, result{c, type, CUBLAS_OP_N, ldc};
  const BlasOperand cols[] = {{b, type, partner, ldb}, {a, type, partner, lda}};
  SUBCUBER_PASS_ON(read_level3(call, handle, triangle, n, n, k, alpha, rows[0], cols[0], beta, result, kIsHermitian));
  Recursion recursion(call);
  const Product& product = call.product;
  const auto update = [&](Range low, Range high, int term = 0) -> Update {
    const auto [down, across] = triangle == CUBLAS_FILL_MODE_LOWER ? std::pair(high, low) : std::pair(low, high);
    return {down.count, across.count, k, term && kIsHermitian ? std::conj(product.alpha) : product.alpha,
            recursion.from(rows[term], down.first, 0), recursion.from(cols[term], 0, across.first), term ? 1 : product.beta,
            recursion.from(result, down.first, across.first)};
  };
  const auto split = [&](Range low, Range high, Number factor, const auto& next) {
    next(low, factor), next(high, factor);
    for (int term = 0; term <= kAddsTranspose; ++term) recursion.run(update(low, high, term));
  };
  const auto whole = [&](Range range, Number) {
    recursion.leaf(triangle, operation, range.count, k, alpha, recursion.from(rows[0], range.first, 0).data, lda,
                   recursion.from(rows[1], range.first, 0).data, ldb, beta,
                   recursion.from(result, range.first, range.first).data, ldc);
  };
  return recursion.halve(n, 1, update, split, whole);
}

}  // namespace
}  // namespace subcuber::blas

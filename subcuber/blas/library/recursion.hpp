// Halves a routine's matrix for as long as the block off its diagonal is a product that we win. The blocks on the diagonal
// go to the real routine, so no block is ever inverted.
#pragma once

#include <functional>

#include "blas_calls.hpp"

namespace subcuber::blas {
namespace {

using Number = std::complex<double>;

// Some indices of the matrix that is halved.
struct Range {
  int64_t first, count;
};

// A scalar as cuBLAS reads it. A real one is the first part of a complex one.
class HostScalar {
 public:
  HostScalar(const ElementType& type, Number value)
      : wide_(value), narrow_(value), is_wide_(type.compute == CUBLAS_COMPUTE_64F) {}
  const void* address() const { return is_wide_ ? static_cast<const void*>(&wide_) : &narrow_; }

 private:
  Number wide_;
  std::complex<float> narrow_;
  bool is_wide_;
};

// C = alpha A B + beta C, on blocks.
struct Update {
  int64_t m, n, k;
  Number alpha;
  BlasOperand a, b;
  Number beta;
  BlasOperand c;
};

class Recursion {
 public:
  explicit Recursion(Call& call) : call_(call), type_(*call.product.type) {}

  // The rest of op(matrix), from this row and column on.
  BlasOperand from(BlasOperand matrix, int64_t row, int64_t col) const {
    if (matrix.operation != CUBLAS_OP_N) std::swap(row, col);
    matrix.data = static_cast<const char*>(matrix.data) + (row + col * matrix.leading) * type_.bytes;
    return matrix;
  }

  HostScalar scalar(Number value) const { return {type_, value}; }

  // Calls the real routine. After a failure, nothing more runs.
  template <class... Arguments>
  void leaf(Arguments... arguments) {
    if (!status_) status_ = call(call_.binding.real, call_.handle, arguments...);
  }

  void run(const Update& update) noexcept {
    if (status_) return;
    Product product;
    const Outcome outcome = read(update, product) ? Outcome(kSmall) : take(call_, product);
    const auto& [m, n, k, alpha, a, b, beta, c] = update;
    status_ =
        outcome.kind != Outcome::kPassedOn
            ? outcome.status
            : call(call_.binding.cublas.gemms[&type_ - kElementTypes], call_.handle, a.operation, b.operation, m, n, k,
                   scalar(alpha).address(), a.data, a.leading, b.data, b.leading, scalar(beta).address(), c.data, c.leading);
  }

  // `update(low, high)` gives a block off the diagonal. `split(low, high, factor, next)` orders the work on two halves, and
  // calls `next(half, factor)` for each. `whole(range, factor)` is the leaf.
  template <class MakeUpdate, class Split, class Whole>
  Outcome halve(int64_t size, Number factor, MakeUpdate update, Split split, Whole whole) {
    const auto why_not_split = [&](Range range) -> Outcome {
      if (range.count < kLeastHalved) return kSmall;
      Product product;
      SUBCUBER_PASS_ON(read(std::apply(update, halves(range)), product));
      return would_take(call_, product);
    };
    if (const Outcome first = why_not_split({0, size}); first.kind != Outcome::kTaken) return first;
    const std::function<void(Range, Number)> next = [&](Range range, Number own) {
      if (why_not_split(range).kind != Outcome::kTaken) return whole(range, own);
      split(halves(range).first, halves(range).second, own, next);
    };
    const Stopwatch watch(call_.stream);
    [&]() noexcept { next({0, size}, factor); }();  // once something is written, cuBLAS cannot start over
    watch.stop(stats().row(call_, Outcome::taken()), {true});
    return status_ ? Outcome::failed("a part of the call failed", status_) : Outcome::taken();
  }

 private:
  static constexpr int64_t kLeastHalved = 1024, kGranule = 256;

  static std::pair<Range, Range> halves(Range range) {
    const int64_t low = (range.count / 2 + kGranule / 2) / kGranule * kGranule;
    return {{range.first, low}, {range.first + low, range.count - low}};
  }

  Reason read(const Update& update, Product& product) const {
    product = {};
    product.alpha = update.alpha, product.beta = update.beta, product.is_in_solve = call_.product.is_in_solve;
    SUBCUBER_PASS_ON(read_extents(product, type_.id, update.m, update.n, update.k, 1));
    return read_operands(product, update.a, update.b, update.c);
  }

  Call& call_;
  const ElementType& type_;
  int status_ = 0;
};

}  // namespace
}  // namespace subcuber::blas

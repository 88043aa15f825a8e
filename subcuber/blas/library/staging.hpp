// A product that our kernels cannot take as it is: its matrices are behind arrays of pointers, its scalars are on the device,
// or it adds a matrix other than C. It is computed into workspace, from copies if need be, and one more launch finishes it.
#pragma once

#include <kernels/staging.cuh>

#include "modules.hpp"

namespace subcuber::blas {
namespace {

class Staging {
 public:
  // C's rows must be contiguous.
  explicit Staging(const Product& given) : given_(given), inner_(given) {
    if (!given.has_pointer_arrays && !given.has_scalars_on_device && !given.addend) return;
    subcuber_problem& size = inner_.size;
    reserve(size.c, size.m, size.n, inner_.c);
    if (given.has_pointer_arrays) reserve(size.a, size.m, size.k, inner_.a), reserve(size.b, size.k, size.n, inner_.b);
    inner_.beta = 0;
  }

  size_t bytes() const { return bytes_; }

  // What the kernel computes. Its staged matrices count from `start`.
  Product inner(CUdeviceptr start = 0) const {
    Product product = inner_;
    const auto move = [start](void*& address) { address = static_cast<char*>(address) + start; };
    if (bytes_) move(product.c);
    if (given_.has_pointer_arrays) move(product.a), move(product.b);
    return product;
  }

  // Throws Failure.
  void load(const Queue& queue) {
    if (!bytes_) return;
    gather_ = load_function(queue, "staging", "subcuber_gather");
    scatter_ = load_function(queue, "staging", (std::string("subcuber_scatter_") + given_.type->name).c_str());
  }

  int gather(const Product& inner, CUstream stream) const {
    if (!given_.has_pointer_arrays) return 0;
    const auto copy = [&](void* from, subcuber_strides strides, void* to, subcuber_strides dense, int64_t rows, int64_t cols) {
      if (dense.col != 1) std::swap(rows, cols);
      const staging::Gather own{lines(from, strides, true), lines(to, dense), int(inner.size.batch), int(rows),
                                cols * given_.type->bytes};
      return launch(gather_, own, stream);
    };
    const subcuber_problem& size = given_.size;
    SUBCUBER_TRY(copy(given_.a, size.a, inner.a, inner.size.a, size.m, size.k));
    return copy(given_.b, size.b, inner.b, inner.size.b, size.k, size.n);
  }

  int scatter(const Product& inner, CUstream stream) const {
    if (!bytes_) return 0;
    const subcuber_problem& size = given_.size;
    const staging::Lines result = lines(given_.c, size.c, given_.has_pointer_arrays);
    const staging::Scatter own{lines(inner.c, inner.size.c),
                               given_.addend ? lines(given_.addend, given_.addend_strides) : result,
                               result,
                               int(size.batch),
                               int(size.m),
                               int(size.n),
                               given_.device_alpha,
                               given_.device_beta,
                               {given_.beta.real(), given_.beta.imag()},
                               bool(given_.flags & kSkipsUpper),
                               bool(given_.flags & kSkipsLower),
                               bool(given_.flags & kRealDiagonal)};
    return launch(scatter_, own, stream);
  }

 private:
  static constexpr int64_t kLineElements = 32, kThreads = 256, kMostCtas = 1 << 16;

  // A copy keeps its orientation, and each of its lines starts a cache line.
  void reserve(subcuber_strides& strides, int64_t rows, int64_t cols, void*& address) {
    const bool by_rows = strides.col == 1;
    const int64_t length = ((by_rows ? cols : rows) + kLineElements - 1) / kLineElements * kLineElements;
    const int64_t elements = length * (by_rows ? rows : cols), batch = given_.size.batch;
    strides = {by_rows ? length : 1, by_rows ? 1 : length, batch > 1 ? elements : 0};
    address = reinterpret_cast<void*>(bytes_);
    bytes_ += elements * batch * given_.type->bytes;
  }

  staging::Lines lines(void* data, subcuber_strides strides, bool is_pointer_array = false) const {
    const int64_t size = given_.type->bytes;
    return {static_cast<char*>(data), std::max(strides.row, strides.col) * size, strides.batch * size, is_pointer_array};
  }

  template <class Argument>
  static int launch(CUfunction function, const Argument& own, CUstream stream) {
    return launch_small(function, std::min(int64_t(own.batch) * own.lines * 32 / kThreads + 1, kMostCtas), kThreads, stream,
                        own);
  }

  const Product given_;
  Product inner_;
  size_t bytes_ = 0;
  CUfunction gather_ = nullptr, scatter_ = nullptr;
};

}  // namespace
}  // namespace subcuber::blas

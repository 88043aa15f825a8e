// Makes a product of cuBLAS's exactly symmetric, or Hermitian, from its lower triangle. ELEMENT and ACC are macros.

#include <subcuber/core/params.cuh>
#include <subcuber/core/scalars.cuh>

using namespace subcuber;
using Element = ELEMENT;
using Acc = ACC;

constexpr int kThreads = 256, kSide = 32, kInFlight = kSide * kSide / kThreads;

// c = alpha product + beta c. With beta = 0, the two may be one matrix.
struct Mirroring {
  Matrix product, c;
  Scalar alpha, beta;
  int batch, flags;

  SUBCUBER_DEVICE static Element& at(const Matrix& matrix, long long entry, int row, int col) {
    return static_cast<Element*>(matrix.data)[entry * matrix.batch_stride + row * matrix.row_stride + col * matrix.col_stride];
  }

  SUBCUBER_DEVICE void store(long long entry, int row, int col, Acc value) const {
    if (row > col && product.data == c.data && is_one(alpha)) return;
    if (is_hermitian(flags)) value = row == col ? real_part(value) : conjugate_if(row < col, value);
    if (!is_one(alpha)) value = scalar_as<Acc>(alpha) * value;
    if (!is_zero(beta)) value = value + scalar_as<Acc>(beta) * Acc(at(c, entry, row, col));
    at(c, entry, row, col) = Element(value);
  }
};

// For a batch of small matrices: a thread takes an element and its mirror image.
SUBCUBER_DEVICE void mirror_elements(const Mirroring& task) {
  const int side = task.c.rows, area = side * side;
  for (long long i = 1ll * blockIdx.x * kThreads + threadIdx.x; i < 1ll * area * task.batch; i += gridDim.x * kThreads) {
    const int entry = i / area, row = (i - 1ll * entry * area) / side, col = i - 1ll * entry * area - row * side;
    if (col > row) continue;
    const Acc value = Acc(task.at(task.product, entry, row, col));
    task.store(entry, row, col, value);
    if (col < row) task.store(entry, col, row, value);
  }
}

// A CTA takes a tile and its mirror image.
SUBCUBER_DEVICE void mirror_tiles(const Mirroring& task) {
  __shared__ Acc tile[kSide][kSide + 1];
  const int lane = threadIdx.x % kSide, first = threadIdx.x / kSide * kInFlight, size = task.c.rows;
  const unsigned side = (size + kSide - 1) / kSide;
  for (unsigned number = blockIdx.x; number < side * side * task.batch; number += gridDim.x) {
    const int entry = number / (side * side), low = number / side % side * kSide, high = number % side * kSide;
    if (high > low) continue;
    Element values[kInFlight];
    SUBCUBER_UNROLL for (int i = 0; i < kInFlight; ++i) {
      const int row = min(low + first + i, size - 1);
      values[i] = task.at(task.product, entry, row, min(high + lane, row));
    }
    __syncthreads();
    SUBCUBER_UNROLL for (int i = 0; i < kInFlight; ++i) tile[first + i][lane] = Acc(values[i]);
    __syncthreads();
    SUBCUBER_UNROLL for (int line = first; line < first + kInFlight; ++line) {
      if (low + line < size && high + lane <= low + line) task.store(entry, low + line, high + lane, tile[line][lane]);
      if (low + lane < size && high + line < low + lane) task.store(entry, high + line, low + lane, tile[lane][line]);
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) subcuber_mirror(const __grid_constant__ Mirroring task) {
  if (task.c.rows < kSide) mirror_elements(task);
  else mirror_tiles(task);
}

// Loads and stores of a few neighbouring elements. What lies past a matrix reads as zero and is never stored.
#pragma once

#include <subcuber/core/complex.cuh>
#include <subcuber/core/params.cuh>
#include <subcuber/core/tables.cuh>

namespace subcuber {

struct Coord {
  int row, col;
  SUBCUBER_DEVICE constexpr Coord operator+(Coord other) const { return {row + other.row, col + other.col}; }
};

// Loads what this launch does not write. A read-only load may legally move above the wait for the launch ahead, which may
// still be writing the value. So a kernel that has that wait takes ordinary loads.
template <class Plan, class T>
SUBCUBER_DEVICE T load_input(const T* address) {
  if constexpr (Plan::kUsesPdl) return __ldca(address);
  else return __ldg(address);
}

template <Place kSide, class Plan>
SUBCUBER_DEVICE Coord block_shape(const Params<Plan>& params) {
  return {kSide == kB ? params.block_k : params.block_m, kSide == kA ? params.block_k : params.block_n};
}

template <Place kSide, class Plan>
SUBCUBER_DEVICE Coord block_origin(const Params<Plan>& params, const Location& block) {
  const Coord shape = block_shape<kSide>(params);
  return {block.row * shape.row, block.col * shape.col};
}

// A position in one of the matrices. Its vectors run along a row if kAlongRow, and else down a column.
template <class Plan, Place kPlace, bool kAlongRow = true>
class Cursor {
 public:
  using Acc = typename Plan::Acc;
  using Element = typename Kind<Plan, kPlace>::Element;
  static constexpr Layout kLayout = Kind<Plan, kPlace>::kLayout;
  static constexpr bool kIsContiguous = kLayout == (kAlongRow ? kRowMajor : kColumnMajor);
  static constexpr bool kIsPadded = kPlace > kC;  // a buffer of the workspace is made of whole blocks

  SUBCUBER_DEVICE Cursor(const Matrix& matrix, int batch, Coord at)
      : matrix_(matrix), at_(at),
        address_(static_cast<Element*>(matrix.data) + batch * matrix.batch_stride + offset(at)) {}

  SUBCUBER_DEVICE Cursor operator+(Coord shift) const {
    Cursor shifted = *this;
    shifted.at_ = at_ + shift;
    shifted.address_ += offset(shift);
    return shifted;
  }

  SUBCUBER_DEVICE Coord position(int element = 0) const { return at_ + along(element); }

  SUBCUBER_DEVICE bool is_denser_in_columns() const { return llabs(matrix_.col_stride) > llabs(matrix_.row_stride); }

  SUBCUBER_DEVICE bool is_inside(int element = 0) const {
    return kIsPadded || (position(element).row < matrix_.rows && position(element).col < matrix_.cols);
  }

  template <int N>
  SUBCUBER_DEVICE Vector<Acc, N> load() const {
    return convert<Acc>(fetch<N>());
  }

  // Without the conversion, which would wait for the load.
  template <int N>
  SUBCUBER_DEVICE Vector<Element, N> fetch() const {
    if constexpr (kIsOneAccess<N>) {
      return read<Vector<Element, N>>(address_, is_inside());
    } else {
      Vector<Element, N> values;
      SUBCUBER_UNROLL for (int i = 0; i < N; ++i) values[i] = read<Element>(address_ + offset(along(i)), is_inside(i));
      return values;
    }
  }

  SUBCUBER_DEVICE void prefetch() const {
    if (is_inside()) asm volatile("prefetch.global.L2 [%0];" ::"l"(address_));
  }

  template <int N>
  SUBCUBER_DEVICE void store(const Vector<Acc, N>& values) const {
    put(convert<Element>(values));
  }

  // Marked as streaming: the next reader is a later launch.
  template <int N, bool kIsInside = false>
  SUBCUBER_DEVICE void put(const Vector<Element, N>& rounded) const {
    if constexpr (kIsOneAccess<N>) {
      if (kIsInside || is_inside()) write(address_, rounded);
    } else {
      SUBCUBER_UNROLL for (int i = 0; i < N; ++i) {
        if (kIsInside || is_inside(i)) write(address_ + offset(along(i)), rounded[i]);
      }
    }
  }

 private:
  template <int N> static constexpr bool kIsOneAccess = kIsContiguous && N * sizeof(Element) <= 16;

  SUBCUBER_DEVICE static constexpr Coord along(int elements) {
    return kAlongRow ? Coord{0, elements} : Coord{elements, 0};
  }

  SUBCUBER_DEVICE long long offset(Coord shift) const {
    return shift.row * (kLayout == kColumnMajor ? 1 : matrix_.row_stride) +
           shift.col * (kLayout == kRowMajor ? 1 : matrix_.col_stride);
  }

  template <class T>
  SUBCUBER_DEVICE static T read(const Element* address, bool is_inside) {
    const auto* bits = reinterpret_cast<const Bits<T>*>(address);
    // Only C may be written by the launch that reads it.
    return bit_cast<T>(!is_inside ? Bits<T>{} : kPlace == kC ? __ldcg(bits) : load_input<Plan>(bits));
  }

  template <class T>
  SUBCUBER_DEVICE static void write(Element* address, const T& value) {
    __stcs(reinterpret_cast<Bits<T>*>(address), bit_cast<Bits<T>>(value));
  }

  const Matrix& matrix_;
  Coord at_;
  Element* address_;
};

}  // namespace subcuber

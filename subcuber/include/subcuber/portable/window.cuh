// Where a CTA's strip of one block of an operand lies, and which part of it each thread loads.
// Positions are given along the tile's side (m for A, n for B) and along k.
#pragma once

#include <subcuber/programs/items.cuh>

namespace subcuber::portable {

struct Span {
  int line, k;
  SUBCUBER_DEVICE constexpr Span operator+(Span other) const { return {line + other.line, k + other.k}; }
  SUBCUBER_DEVICE constexpr Span operator-(Span other) const { return {line - other.line, k - other.k}; }
  SUBCUBER_DEVICE constexpr bool contains(Span at) const { return at.line < line && at.k < k; }
};

// What lies past the extent, which may be negative, reads as zero.
struct alignas(16) Window {
  const char* origin;
  Span extent;
};

// One operand of the products: the layout in which it is read, and the most blocks that one product sums.
// With kSums false it is one aligned block, with coefficient 1.
template <Place kSide_, Layout kLayout_, bool kSums_ = false, int kMaxTerms_ = 1>
struct Operand {
  static constexpr Place kSide = kSide_;
  static constexpr Layout kLayout = kLayout_;
  static constexpr bool kSums = kSums_;
  static constexpr int kMaxTerms = kMaxTerms_;
  // The direction of its vectors. A strided operand is read like a row-major one.
  static constexpr bool kAlongK = (kLayout != kColumnMajor) == (kSide == kA);

  SUBCUBER_DEVICE static constexpr Span span(int along, int across) {
    return kAlongK ? Span{across, along} : Span{along, across};
  }
  SUBCUBER_DEVICE static constexpr Span span(Coord at) {
    return kSide == kA ? Span{at.row, at.col} : Span{at.col, at.row};
  }
};

// An operand in one matrix, divided among the threads by one of CUTLASS's thread maps.
template <class Element, class Operand, class ThreadMap>
class Source {
 public:
  static constexpr int kAccesses = ThreadMap::Iterations::kCount, kWidth = ThreadMap::kElementsPerAccess;

  SUBCUBER_DEVICE explicit Source(const Matrix& matrix)
      : line_stride_(Operand::kSide == kA ? matrix.row_stride : matrix.col_stride),
        k_stride_(Operand::kSide == kA ? matrix.col_stride : matrix.row_stride) {
    if constexpr (Operand::kLayout != kStrided) (Operand::kAlongK ? k_stride_ : line_stride_) = 1;
  }

  SUBCUBER_DEVICE long long bytes(Span shift) const {
    return (shift.line * line_stride_ + shift.k * k_stride_) * int(sizeof(Element));
  }

  template <class Plan>
  SUBCUBER_DEVICE Window window(const Params<Plan>& params, const Location& block, const Item& item) const {
    const Matrix& matrix = params.matrices[block.place];
    const Coord tile = Operand::kSide == kA ? Coord{item.origin.row, 0} : Coord{0, item.origin.col};
    const Span at = Operand::span(block_origin<Operand::kSide>(params, block) + tile);
    const Span left = Operand::span(Coord{matrix.rows, matrix.cols}) - at;
    const Element* data = static_cast<const Element*>(matrix.data) + item.batch * matrix.batch_stride;
    return {reinterpret_cast<const char*>(data) + bytes(at), {left.line, min(left.k, params.block_k)}};
  }

  // The position of a thread's first vector within a tile.
  SUBCUBER_DEVICE static Span start(int thread) {
    const auto offset = ThreadMap::initial_offset(thread);
    return Operand::span(offset.contiguous(), offset.strided());
  }

  // The distance from a thread's first vector to another.
  SUBCUBER_DEVICE static constexpr Span shift(int access) {
    constexpr int kInLine = ThreadMap::Iterations::kContiguous;
    return Operand::span(access % kInLine * ThreadMap::Delta::kContiguous,
                         access / kInLine * ThreadMap::Delta::kStrided);
  }

 private:
  long long line_stride_, k_stride_;
};

}  // namespace subcuber::portable

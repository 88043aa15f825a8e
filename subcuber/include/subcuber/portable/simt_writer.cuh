// Puts an operand's tiles in shared memory with one line for each k, transposing one whose vectors run along k.
#pragma once

#include <subcuber/portable/window.cuh>

namespace subcuber::portable {

template <class Element, class Operand, class ThreadMap, int kTileSide, int kTileK, int kStages>
class SimtWriter {
  using From = Source<Element, Operand, ThreadMap>;

 public:
  // It moves the lanes that hold different k of a row to different banks.
  static constexpr int kPadding = Operand::kAlongK ? From::kWidth : 0;

  template <class TensorRef>
  SUBCUBER_DEVICE SimtWriter(TensorRef stages, int thread) : address_(stages.data() + offset(From::start(thread))) {}

  // Only the coordinate along k is ever set.
  SUBCUBER_DEVICE void add_tile_offset(Coord tiles) { address_ += offset({0, (tiles.row + tiles.col) * kTileK}); }

  // The next tile for MmaPipelined, and the next vector for MmaMultistage.
  SUBCUBER_DEVICE void operator++() {
    if constexpr (kStages == 2) add_tile_offset({0, 1});
    else ++access_;
  }

  SUBCUBER_DEVICE void set_iteration_index(int access) { access_ = access; }
  SUBCUBER_DEVICE Element* get() const {
    static_assert(!Operand::kAlongK, "cp.async cannot transpose");
    return address_ + offset(From::shift(access_));
  }

  SUBCUBER_DEVICE void store(const cutlass::Array<Element, From::kAccesses * From::kWidth>& values) const {
    SUBCUBER_UNROLL for (int access = 0; access < From::kAccesses; ++access) {
      Element* target = address_ + offset(From::shift(access));
      Vector<Element, From::kWidth> vector;
      SUBCUBER_UNROLL for (int i = 0; i < From::kWidth; ++i) vector[i] = values[access * From::kWidth + i];
      if constexpr (Operand::kAlongK) {
        SUBCUBER_UNROLL for (int i = 0; i < From::kWidth; ++i) target[offset({0, i})] = vector[i];
      } else {
        *reinterpret_cast<decltype(vector)*>(target) = vector;
      }
    }
  }

 private:
  SUBCUBER_DEVICE static constexpr int offset(Span at) { return at.k * (kTileSide + kPadding) + at.line; }

  Element* address_;
  int access_ = 0;
};

}  // namespace subcuber::portable

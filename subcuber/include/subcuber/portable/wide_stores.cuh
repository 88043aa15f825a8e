// An engine that stores a 16-bit C in whole sectors. A lane's run is only 4 bytes, so the four lanes that share a
// row first trade runs, until each has 16 bytes of one row.
#pragma once

#include <subcuber/programs/slots.cuh>

namespace subcuber::portable {

template <class Plan, class Engine>
class WithWideStores : public Engine {
  using Element = typename Plan::Element;

 public:
  // Where rows are not aligned, a trade would not widen the stores.
  static constexpr bool kStagesOutput = Engine::kTradesRuns && Kind<Plan, kC>::kLayout == kRowMajor;

  SUBCUBER_DEVICE explicit WithWideStores(const Params<Plan>& params) : c_(params.matrices[kC]) {}

  // A chunk is two columns of squares. Each pair of its rows of squares gives every lane one store.
  template <class Run, int kRuns>
  SUBCUBER_DEVICE void store_chunk(const TensorMap&, int batch, Coord tile, int chunk, const Run (&runs)[kRuns]) const {
    static_assert(kRuns == 2 * Engine::kSquaresM);
    const int thread = opaque(threadIdx.x), lane = thread % 4;
    const Cursor<Plan, kC> cursor(c_, batch, tile + Engine::origin(thread - lane) + Coord{lane / 2 * 8, lane % 2 * 8});
    SUBCUBER_UNROLL for (int row = 0; row < Engine::kSquaresM; row += 2) {
      Vector<unsigned, 4> packed;
      SUBCUBER_UNROLL for (int square = 0; square < 4; ++square) {
        packed[square] = bit_cast<unsigned>(convert<Element>(runs[row + square / 2 + square % 2 * Engine::kSquaresM]));
      }
      transpose(packed, lane);
      (cursor + Engine::run_offset(chunk * kRuns + row)).store(convert<float>(bit_cast<Vector<Element, 8>>(packed)));
    }
  }

 private:
  // Value i of lane j goes to value j of lane i.
  SUBCUBER_DEVICE static void transpose(Vector<unsigned, 4>& values, int lane) {
    SUBCUBER_UNROLL for (int bit = 1; bit <= 2; bit *= 2) {
      SUBCUBER_UNROLL for (int low = 0; low < 4; ++low) {
        if (low & bit) continue;
        const unsigned received = __shfl_xor_sync(~0u, lane & bit ? values[low] : values[low + bit], bit);
        values[low] = lane & bit ? received : values[low];
        values[low + bit] = lane & bit ? values[low + bit] : received;
      }
    }
  }

  const Matrix& c_;
};

}  // namespace subcuber::portable

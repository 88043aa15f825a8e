// A patch is the 2 x 4 elements that one lane holds of a square. It passes the guard, or is repaired, as a whole.
#pragma once

#include <subcuber/core/output.cuh>
#include <subcuber/guard/state.cuh>
#include <subcuber/halves/tiling.cuh>

namespace subcuber::halves {

// Its elements lie as short stretches of C's rows.
template <class Plan>
struct Patch {
  using Acc = typename Plan::Acc;
  using Tiles = Tiling<Plan>;
  static constexpr int kLength = Tiles::kIsTransposed ? 2 : 16 / sizeof(Acc), kStretches = 8 / kLength;
  using Stretch = Vector<Acc, kLength>;

  Stretch stretches[kStretches];

  SUBCUBER_DEVICE Acc& at(int row, int position) {
    const int number = Tiles::kIsTransposed ? 2 * position + row : 4 * row + position;
    return stretches[number / kLength][number % kLength];
  }

  // In a block of C, for the lane's patch in the square that starts at `square` of the tiles.
  SUBCUBER_DEVICE static Coord origin(Coord square, int lane) {
    return Tiles::in_c(square + Coord{lane / 4 * 2, Tiles::column(lane % 4 * 4)});
  }

  // From the origin.
  SUBCUBER_DEVICE static constexpr Coord place(int stretch) {
    return Tiles::kIsTransposed ? Coord{Tiles::column(stretch), 0}
                                : Coord{stretch * kLength / 4, Tiles::column(stretch * kLength % 4)};
  }
};

// For a loop that is not unrolled: an index that is not constant would move the patches out of their registers.
template <class Plan, int kSquares>
SUBCUBER_DEVICE Patch<Plan> patch_at(const Patch<Plan> (&patches)[kSquares], int square) {
  Patch<Plan> patch = patches[0];
  SUBCUBER_UNROLL for (int other = 1; other < kSquares; ++other) {
    if (other == square) stay_a_branch(), patch = patches[other];
  }
  return patch;
}

// A word for each square of one product, row by row of the tiles, with a bit for each lane whose patch failed.
template <class Plan>
SUBCUBER_DEVICE unsigned* failures(const Params<Plan>& params, int batch, int product, Coord square) {
  const Matrix& matrix = params.matrices[Plan::kFailures];
  const long long across = unsigned(Tiling<Plan>::block(params).col) / kSquare;
  const long long place = unsigned(square.row) / kSquare * across + unsigned(square.col) / kSquare;
  return static_cast<unsigned*>(matrix.data) + batch * matrix.batch_stride + product * matrix.row_stride + place;
}

// Called by a whole warp of the product. `failed` has a bit for each of the lane's patches in the tile.
template <class Plan>
SUBCUBER_DEVICE void record_failures(const Params<Plan>& params, const Item& item, unsigned failed, unsigned thread) {
  constexpr int kSquares = Tiling<Plan>::kItemN / kSquare;
  const int lane = thread % 32, product = Plan::tables().ops[item.ops.first + 1].target.row;
  const Coord first = item.origin + Coord{int(thread / 32 * kSquare), 0};
  unsigned word = 0;
  SUBCUBER_NO_UNROLL for (int square = __any_sync(~0u, failed) ? 0 : kSquares; square < kSquares; ++square) {
    const unsigned lanes = __ballot_sync(~0u, failed >> square & 1);
    if (lane == square) word = lanes;
  }
  if (lane < kSquares) failures(params, item.batch, product, first)[lane] = word;
  // After the last product's words come the counters of repair.cuh.
  if (lane < kSquares && Plan::kProducts > 1 && product == 0) failures(params, item.batch, Plan::kProducts, first)[lane] = 0;
  if (blockIdx.x == 0 && thread == 0) guard::status(params)->marked = 0;
}

}  // namespace subcuber::halves

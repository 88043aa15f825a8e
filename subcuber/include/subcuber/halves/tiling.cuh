// How a product of halves is cut up. One operand is *presplit* by a launch of its own. The other is *streamed*: read as
// f32, and split in registers. In these headers the streamed lines are the rows of a tile and the presplit ones its
// columns, so with a presplit A a tile is a part of C's transpose.
#pragma once

#include <subcuber/core/lines.cuh>
#include <subcuber/halves/split.cuh>
#include <subcuber/programs/items.cuh>

namespace subcuber::halves {

constexpr int kRows = 128, kConsumers = 256;  // a warp takes 16 rows, and all the columns
constexpr int kSquare = 16;                   // the side of what a warp holds in two MMA tiles
constexpr unsigned kSharedExponent = 255;
constexpr int kStreamedBytes = kRows * kChunk * 4;

// A slab is the Plan's kWidth columns, and one chunk of it is what an engine multiplies at once.
template <class Plan>
struct Tiling {
  static constexpr int kItemM = kRows, kItemN = Plan::kWidth * Plan::kSlabs, kCluster = Plan::kCluster;
  static constexpr int kParts = kPartsOf<typename Plan::Element>, kTileK = kChunk / kParts;
  static constexpr int kHalvesBytes = Plan::kWidth * kChunk * 4, kScalesBytes = Plan::kWidth * 8;
  static constexpr bool kIsTransposed = Plan::kPresplit == kA;

  SUBCUBER_DEVICE static Coord in_c(Coord at) { return kIsTransposed ? Coord{at.col, at.row} : at; }
  SUBCUBER_DEVICE static Coord block(const Params<Plan>& params) { return in_c({params.block_m, params.block_n}); }
  SUBCUBER_DEVICE static int chunks(const Params<Plan>& params) { return unsigned(params.block_k) / kTileK; }

  // In each square, lane t of a quad holds the *positions* 4t to 4t + 3. This is a position's column of the MMA.
  SUBCUBER_DEVICE static constexpr int mma_column(int position) {
    return (position & ~14) | (position & 2) << 2 | (position & 12) >> 1;
  }

  // Its column of the tile, chosen so that a lane stores 16 contiguous bytes of C.
  SUBCUBER_DEVICE static constexpr int column(int position) { return kParts == 2 ? mma_column(position) : position; }
  SUBCUBER_DEVICE static constexpr int lane_of(int column) { return kParts == 2 ? column % 8 / 2 : column % 16 / 4; }
};

// The first line of a block of one side, and its first k.
struct Corner {
  int line, k;
};

template <Place kSide, class Plan>
SUBCUBER_DEVICE Corner corner_of(const Params<Plan>& params, const Location& block) {
  const Coord at = block_origin<kSide>(params, block);
  return kSide == kA ? Corner{at.row, at.col} : Corner{at.col, at.row};
}

// A program is one product, and the store of its result.
template <Place kSide, class Plan>
SUBCUBER_DEVICE const Location& operand_of(const Item& item) {
  const auto& product = Plan::tables().ops[item.ops.first];
  return Plan::tables().terms[kSide == kA ? product.terms.first : product.b_terms.first].source;
}

// One slab of the presplit operand, chunk after chunk, in the very bytes that shared memory will hold.
//
// For each 16 of k a chunk has four pieces, of 8 halves for each MMA column: high, high, low and low. Its scales
// are a float for each position, which is 0 for a chunk of zeros, and then a word with the loss and the traits. Where
// all lines were split at one scale instead, that one's exponent is in the low bits of each float.
template <class Plan>
struct Slab {
  using Tiles = Tiling<Plan>;
  char *halves, *scales;

  SUBCUBER_DEVICE Slab(const Params<Plan>& params, int batch, const Location& block, unsigned column) {
    const Matrix &own = params.matrices[Plan::kHalves], &others = params.matrices[Plan::kChunkScales];
    const long long slabs = unsigned(Tiles::block(params).col) / Plan::kWidth;
    const long long first = ((block.row + block.col) * slabs + column / Plan::kWidth) * Tiles::chunks(params);
    halves = (char*)own.data + batch * own.batch_stride * sizeof(typename Plan::Element) + first * Tiles::kHalvesBytes;
    scales = (char*)others.data + batch * others.batch_stride * 4 + first * Tiles::kScalesBytes;
  }

  SUBCUBER_DEVICE Slab operator+(long long chunks) const {
    Slab moved = *this;
    moved.halves += chunks * Tiles::kHalvesBytes, moved.scales += chunks * Tiles::kScalesBytes;
    return moved;
  }
};

template <class Plan, class Visit>
SUBCUBER_DEVICE void for_each_tile(const Params<Plan>& params, const Work& work, Visit visit) {
  for_each_item<Plan, Tiling<Plan>>(params, work, blockIdx.x, gridDim.x, visit);
}

}  // namespace subcuber::halves

namespace subcuber {
template <class Plan> constexpr bool kTransposesTiles<halves::Tiling<Plan>> = halves::Tiling<Plan>::kIsTransposed;
}

// A work item is one program on one tile of a block, for one entry of the batch, in one plane.
#pragma once

#include <subcuber/core/matrix_access.cuh>

namespace subcuber {

struct alignas(8) Item {
  Range ops;
  int batch;
  Coord origin;  // within a block
  int tile;      // its number among all tiles of the batch
  int plane;
};

constexpr unsigned common_multiple(unsigned x, unsigned y, unsigned tried = 0) {
  return tried && tried % y == 0 ? tried : common_multiple(x, y, tried + x);
}

// Whether an engine's items are tiles of C's transpose.
template <class Engine> constexpr bool kTransposesTiles = false;

// A Plan's TileOrder lays the clusters' tiles out as a rectangle, and `unfolded` gives the tile at each place in it.
template <class Engine>
struct AllTiles {
  unsigned rows, cols;

  SUBCUBER_DEVICE AllTiles(int m, int n) : rows(m / unsigned(Engine::kItemM * Engine::kCluster)), cols(n / Engine::kItemN) {}
  SUBCUBER_DEVICE Coord unfolded(int row, int col) const { return {row, col}; }
};

// A Gram matrix needs only the squares on and under the diagonal. The lower half of those rows lies as it is, and the
// upper half, turned around, fills what it leaves free.
template <class Engine>
struct LowerTiles {
  static constexpr unsigned kHeight = Engine::kItemM * Engine::kCluster, kSquare = common_multiple(kHeight, Engine::kItemN);
  static constexpr unsigned kDown = kSquare / kHeight, kAcross = kSquare / Engine::kItemN;  // tiles in a square
  int squares;
  unsigned rows, cols;

  SUBCUBER_DEVICE LowerTiles(int m, int)
      : squares(m / kSquare), rows((squares + 1) / 2 * kDown), cols((squares | 1) * kAcross) {}

  SUBCUBER_DEVICE Coord unfolded(int row, int col) const {
    Coord square{int(row / kDown + squares / 2), int(col / kAcross)};
    if (square.col > square.row) square = {(squares | 1) - 2 - square.row, (squares | 1) - 1 - square.col};
    return {int(square.row * kDown + row % kDown), int(square.col * kAcross + col % kAcross)};
  }
};

template <class Plan> constexpr bool kSkipsPadding = Plan::kFirstSkippingProgram >= 0;

// Whether the cluster's tiles are all padding in that block of C.
template <class Plan, class Engine>
SUBCUBER_DEVICE bool is_padding(const Params<Plan>& params, const Item& item, const Location& block) {
  const Coord first = block_origin<kC>(params, block) + item.origin;
  const int rank = Engine::kCluster > 1 ? blockIdx.x % Engine::kCluster : 0;
  return first.row - rank * Engine::kItemM >= params.matrices[kC].rows || first.col >= params.matrices[kC].cols;
}

// A rectangle of the clusters' tiles.
struct Region {
  unsigned first_row, first_col, rows, cols;
};

// Tiles that skip products come last: the rows at the bottom, and then the columns on the right. Among the others,
// their CTAs would get ahead, and no longer share operands with their neighbours in L2.
template <class Plan, class Engine>
SUBCUBER_DEVICE Region region_of(const Params<Plan>& params, const Work& work, unsigned rows, unsigned cols, int number) {
  unsigned whole_rows = rows, whole_cols = cols;
  if (kSkipsPadding<Plan> && work.first_program + work.programs > Plan::kFirstSkippingProgram) {
    constexpr int kHeight = Engine::kItemM * Engine::kCluster;
    whole_rows -= min(unsigned(Plan::kBlockRows * params.block_m - params.matrices[kC].rows) / kHeight, rows);
    whole_cols -= min(unsigned(Plan::kBlockCols * params.block_n - params.matrices[kC].cols) / Engine::kItemN, cols);
  }
  if (number == 0) return {0, 0, whole_rows, whole_cols};
  return number == 1 ? Region{whole_rows, 0, rows - whole_rows, cols} : Region{0, whole_cols, whole_rows, cols - whole_cols};
}

// Visits the items of CTA number `cta` of `ctas`. The CTAs of a cluster take tiles one below the other.
// Tiles go in raster groups, to and fro, so that those in flight share operands in L2.
template <class Plan, class Engine, class Visit>
SUBCUBER_DEVICE void for_each_item(const Params<Plan>& params, const Work& work, unsigned cta, unsigned ctas,
                                   Visit visit) {
  constexpr unsigned kCluster = Engine::kCluster;
  const Coord block = kTransposesTiles<Engine> ? Coord{params.block_n, params.block_m} : Coord{params.block_m, params.block_n};
  const typename Plan::template TileOrder<Engine> grid(block.row, block.col);
  const unsigned runs = Plan::kPlanes > 1 ? work.programs * work.planes : work.programs, rank = cta % kCluster;
  const unsigned total = grid.rows * grid.cols * params.batch * runs;
  SUBCUBER_NO_UNROLL for (unsigned number = cta / kCluster; number < total; number += ctas / kCluster) {
    Region region = region_of<Plan, Engine>(params, work, grid.rows, grid.cols, 0);
    unsigned i = number;
    SUBCUBER_UNROLL for (int next = 1; kSkipsPadding<Plan> && next < 3; ++next) {
      const unsigned count = region.rows * region.cols * params.batch * runs;
      if (i < count) break;
      i -= count, region = region_of<Plan, Engine>(params, work, grid.rows, grid.cols, next);
    }
    const unsigned rows = region.rows, cols = region.cols, per_program = rows * cols * params.batch;
    const unsigned batch = i % per_program / (rows * cols), in_block = i % per_program % (rows * cols);
    const unsigned group = in_block / (params.raster_rows * cols), in_group = in_block % (params.raster_rows * cols);
    const unsigned height = min(params.raster_rows, rows - group * params.raster_rows);
    const unsigned down = region.first_row + group * params.raster_rows + in_group % height;
    const unsigned across = region.first_col + (group % 2 ? cols - 1 - in_group / height : in_group / height);
    const Coord at = grid.unfolded(down, across);
    const unsigned run = i / per_program, plane = Plan::kPlanes > 1 ? run / work.programs : 0;
    const unsigned tile = kSkipsPadding<Plan> ? (batch * grid.rows + down) * grid.cols + across : i % per_program;
    visit(Item{Plan::tables().programs[work.first_program + (run - plane * work.programs)],
               int(batch),
               {int(at.row * kCluster + rank) * Engine::kItemM, at.col * Engine::kItemN},
               int(tile * kCluster + rank),
               int(work.first_plane + plane)});
  }
}

}  // namespace subcuber

// The f16 and bf16 engine. Either operand may be row- or column-major.
#pragma once

#include <cute/arch/copy_sm90.hpp>

#include <subcuber/core/matrix_access.cuh>
#include <subcuber/hopper/pipeline.cuh>
#include <subcuber/hopper/wgmma_instructions.cuh>

namespace subcuber::hopper {

// Cooperative: the two warpgroups share a tile. Pingpong: each has its own, and they take turns on the tensor
// cores, so that one's postsums hide behind the other's product.
enum Form { kCooperative, kPingpong };

template <class Shape, Layout kLayoutA, Layout kLayoutB, Form kForm>
class Wgmma : public Shape {
  using Element = typename Shape::Element;
  static constexpr int kBox = 64, kBoxBytes = kBox * kBox * sizeof(Element);  // everything moves as 64 x 64 boxes
  static constexpr int kSharers = kForm == kCooperative ? 2 : 1;              // warpgroups on one tile
  static constexpr bool kAIsKMajor = kLayoutA == kRowMajor, kBIsKMajor = kLayoutB == kColumnMajor;
  static constexpr int kStagingBarrier = 0, kTurnBarrier = 2;  // named barriers, one of each for a warpgroup

 public:
  using Pipeline = hopper::Pipeline<Shape>;
  static constexpr int kTurns = 2 / kSharers, kItemN = kTurns * Shape::kTileN;
  static constexpr int kAccumulators = Shape::kTileM * Shape::kTileN / (128 * kSharers);
  static constexpr int kReleases = kSharers * Shape::kCluster, kSideRegisters = 88;
  static constexpr int kStagingBytes = 4 * kBoxBytes, kRun = 2;
  static constexpr bool kStagesOutput = true;

  SUBCUBER_DEVICE static Coord origin(unsigned thread) {
    return warpgroup_origin(thread / 128) + Coord{int(thread / 32 % 4 * 16 + thread % 32 / 4), int(thread % 4 * 2)};
  }
  SUBCUBER_DEVICE static constexpr Coord run_offset(int run) {
    constexpr int kRunsAcross = Shape::kTileN / 4;
    return {run / kRunsAcross * 64 * kSharers + run % 2 * 8, run % kRunsAcross / 2 * 8};
  }
  SUBCUBER_DEVICE static constexpr int run_index(int run, int element) { return 2 * run + element; }

  SUBCUBER_DEVICE static void load_stage(Pipeline& pipeline, const TmaOperand& a, const TmaOperand& b, int k) {
    SUBCUBER_UNROLL for (int box = 0; box < Shape::kTileM / kBox; ++box) {
      const int row = a.line + box * kBox;
      pipeline.load(a, kAIsKMajor ? a.k + k : row, kAIsKMajor ? row : a.k + k, pipeline.a(pipeline.stage()) + box * kBoxBytes);
    }
    pipeline.template load_b<Shape::kTileN / kBox>(b, [&](int box) {
      return kBIsKMajor ? int2{b.k + k, b.line + box * kBox} : int2{b.line + box * kBox, b.k + k};
    });
  }

  SUBCUBER_DEVICE Wgmma(Pipeline& pipeline, int thread) : pipeline_(pipeline), warpgroup_(__shfl_sync(~0u, thread / 128, 0)) {
    // The shuffles keep these in uniform registers, and out of the main loop.
    first_a_ = __shfl_sync(~0u, wgmma_address(pipeline.a(0) + (kForm == kCooperative ? warpgroup_ : 0) * kBoxBytes), 0);
    first_b_ = __shfl_sync(~0u, wgmma_address(pipeline.b(0)), 0);
    if (kForm == kPingpong && warpgroup_ == 1) pass_turn();
  }

  SUBCUBER_DEVICE void multiply(float (&accumulators)[kAccumulators], int k_tiles, bool accumulate) {
    if constexpr (kForm == kPingpong) {
      if (warpgroup_ == 1) pipeline_.skip(k_tiles);
      wait_for_turn();
    }
    const auto issue = [&](bool adds) SUBCUBER_INLINE { issue_stage(accumulators, adds); };
    const int in_flight = issue_stages(pipeline_, accumulators, k_tiles, accumulate, issue);
    if constexpr (kForm == kPingpong) {
      pass_turn();
      if (warpgroup_ == 0) pipeline_.skip(k_tiles);
    }
    wgmma_wait<0>(accumulators);
    pipeline_.release_from_warpgroup(in_flight);
  }

  // A chunk is one box of C for the warpgroup.
  SUBCUBER_DEVICE Coord chunk_origin(int chunk) const { return warpgroup_origin(warpgroup_) + run_offset(16 * chunk); }

  // It goes out through two staging buffers in turn, to its own place or to its mirror image's.
  template <bool kIsImage = false>
  SUBCUBER_DEVICE void store_chunk(const TensorMap& map, int batch, Coord tile, int chunk,
                                   const Vector<float, 2> (&runs)[16]) {
    char* buffer = pipeline_.staging() + (2 * warpgroup_ + (buffer_ ^= 1)) * kBoxBytes;
    if (is_leader()) cute::tma_store_wait<1>();
    cutlass::arch::NamedBarrier::sync(128, kStagingBarrier + warpgroup_);
    stage_chunk<kIsImage>(buffer, runs);
    cute::tma_store_fence();
    cutlass::arch::NamedBarrier::sync(128, kStagingBarrier + warpgroup_);
    if (is_leader()) {
      const Coord at = tile + chunk_origin(chunk);
      cute::SM90_TMA_STORE_3D::copy(&map, buffer, kIsImage ? at.row : at.col, kIsImage ? at.col : at.row, batch);
      cute::tma_store_arrive();
    }
  }

  // Where TMA cannot store it. Each warp reads its 16 rows back, so that one store covers neighbours in memory.
  template <class Cursor>
  SUBCUBER_DEVICE void store_unaligned_chunk(const Cursor& tile, unsigned thread, int chunk,
                                             const Vector<float, 2> (&runs)[16]) {
    char* buffer = pipeline_.staging() + 2 * warpgroup_ * kBoxBytes;
    __syncwarp();
    stage_chunk(buffer, runs);
    __syncwarp();
    const int lane = thread % 32, first_row = thread / 32 % 4 * 16;
    const bool goes_down = tile.is_denser_in_columns();
    const Coord step = goes_down ? Coord{0, 2} : Coord{1, 0};
    Coord at = goes_down ? Coord{first_row + lane % 16, lane / 16} : Coord{first_row, lane};
    const Cursor box = tile + chunk_origin(chunk);
    _Pragma("unroll 4") for (int i = 0; i < 16; ++i, at = at + step) {
      SUBCUBER_UNROLL for (int half = 0; half < 2; ++half) {
        const unsigned col = at.col + 32 * half;
        const char* staged = buffer + swizzled(at.row, col / 8) + col % 8 * sizeof(Element);
        (box + Coord{at.row, int(col)}).put(*reinterpret_cast<const Vector<Element, 1>*>(staged));
      }
    }
  }

  SUBCUBER_DEVICE void finish() {
    if (kForm == kPingpong && warpgroup_ == 0) wait_for_turn();  // takes the last arrival off the barrier
    if (is_leader()) cute::tma_store_wait<0>();
  }

 private:
  SUBCUBER_DEVICE static constexpr Coord warpgroup_origin(int warpgroup) {
    return kForm == kCooperative ? Coord{64 * warpgroup, 0} : Coord{0, Shape::kTileN * warpgroup};
  }
  SUBCUBER_DEVICE static bool is_leader() { return threadIdx.x % 128 == 0; }

  // Where a row's 16-byte vector lies in a box.
  SUBCUBER_DEVICE static unsigned swizzled(unsigned row, unsigned vector) { return row * 128 + (vector ^ (row % 8)) * 16; }

  template <bool kTransposes = false>
  SUBCUBER_DEVICE static void stage_chunk(char* buffer, const Vector<float, 2> (&runs)[16]) {
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32 % 4;
    SUBCUBER_UNROLL for (int i = 0; i < 4; ++i) {
      uint32_t pairs[4];
      SUBCUBER_UNROLL for (int j = 0; j < 4; ++j) pairs[j] = bit_cast<uint32_t>(convert<Element>(runs[4 * i + j]));
      const unsigned offset = kTransposes ? swizzled(16 * i + lane / 16 * 8 + lane % 8, 2 * warp + lane / 8 % 2)
                                          : swizzled(16 * warp + lane % 16, 2 * i + lane / 16);
      auto& to = *reinterpret_cast<cute::uint128_t*>(buffer + offset);
      Either<kTransposes, cute::SM90_U16x8_STSM_T, cute::SM90_U32x4_STSM_N>::copy(pairs[0], pairs[1], pairs[2], pairs[3], to);
    }
  }

  // A box is eight groups of 8 lines of 128 bytes. Where k runs across those lines, the next 64 of m or n are a box on.
  SUBCUBER_DEVICE static unsigned long long descriptor(unsigned boxes, bool is_k_major) {
    return wgmma_descriptor(boxes, is_k_major ? 16 : kBoxBytes, 8 * 128, true);
  }

  SUBCUBER_DEVICE void issue_stage(float (&accumulators)[kAccumulators], bool accumulate) {
    constexpr int kStepA = kAIsKMajor ? 32 : 16 * 128, kStepB = kBIsKMajor ? 32 : 16 * 128;  // bytes, for 16 of k
    const unsigned a = first_a_ + pipeline_.stage() * (Shape::kABytes / 16);
    const unsigned b = first_b_ + pipeline_.stage() * (Shape::kBBytes / 16);
    pipeline_.wait_until_full();
    wgmma_begin();
    SUBCUBER_UNROLL for (int step = 0; step < kBox / 16; ++step) {
      SUBCUBER_UNROLL for (int strip = 0; strip < Shape::kTileM / (kBox * kSharers); ++strip) {
        wgmma<Element, Shape::kTileN, !kAIsKMajor, !kBIsKMajor>(
            accumulators + strip * Shape::kTileN / 2,
            descriptor(a + (strip * kSharers * kBoxBytes + step * kStepA) / 16, kAIsKMajor),
            descriptor(b + step * kStepB / 16, kBIsKMajor), accumulate || step > 0);
      }
    }
    wgmma_commit();
  }

  SUBCUBER_DEVICE void wait_for_turn() { cutlass::arch::NamedBarrier::sync(256, kTurnBarrier + warpgroup_); }
  SUBCUBER_DEVICE void pass_turn() { cutlass::arch::NamedBarrier::arrive(256, kTurnBarrier + 1 - warpgroup_); }

  Pipeline& pipeline_;
  int warpgroup_, buffer_ = 0;
  unsigned first_a_, first_b_;
};

}  // namespace subcuber::hopper

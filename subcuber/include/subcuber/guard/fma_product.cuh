// One tile of a classical product, on any GPU and in any layout: some chosen lines of one side, by 128 neighbours of the
// other. A CTA of 128 threads takes 64 lines, and each thread holds 64 sums; half as many if they are complex. Every sum runs
// through k in the same order, so a line's place changes no bit.
#pragma once

#include <subcuber/core/lines.cuh>

namespace subcuber::guard {

constexpr int kRepairThreads = 128, kOtherLines = 128;
template <class Acc> constexpr int kMarkedLines = 64 / kPartsOf<Acc>;
template <class Acc> constexpr int kRepairDepth = sizeof(Acc) < 16 ? 16 : 8;

// Neighbouring lines.
struct LinesFrom {
  int first;
  SUBCUBER_DEVICE int operator()(int number) const { return first + number; }
};

// The tiles of kHeight lines that cover the lower triangle of a Gram matrix, row by row of squares.
template <int kHeight>
struct TriangleTiles {
  static constexpr int kInSquare = kOtherLines / kHeight;
  SUBCUBER_DEVICE static unsigned count(unsigned across) { return across * (across + 1) / 2 * kInSquare; }
  SUBCUBER_DEVICE static Coord origin(unsigned tile) {
    const unsigned square = tile / kInSquare, row = (sqrt(8.0 * square + 1) - 1) / 2;
    return {int(row * kOtherLines + tile % kInSquare * kHeight), int((square - row * (row + 1) / 2) * kOtherLines)};
  }
};

template <class Acc>
struct alignas(16) RepairTiles {
  Acc marked[kRepairDepth<Acc>][kMarkedLines<Acc> + 4], others[kRepairDepth<Acc>][kOtherLines + 4];
  int marked_numbers[kMarkedLines<Acc>], other_numbers[kOtherLines];  // past the last line, the last one repeats
};

// Some lines of one operand on their way to shared memory, where they lie as one row for each k.
template <class Plan, Place kSide, int kLines>
class RepairOperand {
  using Acc = typename Plan::Acc;
  static constexpr int kDepth = kRepairDepth<Acc>, kLoads = kLines * kDepth / kRepairThreads;
  static constexpr bool kAlongK = (Kind<Plan, kSide>::kLayout != kColumnMajor) == (kSide == kA);

 public:
  // `numbers` names the lines, in shared memory.
  SUBCUBER_DEVICE RepairOperand(const Params<Plan>& params, int batch, const int* numbers)
      : lines_(params, batch), numbers_(numbers), conjugates_(conjugates<kSide>(params)) {}

  SUBCUBER_DEVICE void load(int first_k) {
    SUBCUBER_UNROLL for (int i = 0; i < kLoads; ++i) {
      const long long k = first_k + k_of(i);
      values_[i] = lines_.at_offset(numbers_[line_of(i)] * lines_.line_stride + k * lines_.k_stride, k < lines_.length);
    }
  }

  SUBCUBER_DEVICE void store(Acc (&tile)[kDepth][kLines + 4]) const {
    SUBCUBER_UNROLL for (int i = 0; i < kLoads; ++i) tile[k_of(i)][line_of(i)] = conjugate_if(conjugates_, values_[i]);
  }

 private:
  SUBCUBER_DEVICE static int line_of(int load) {
    return kAlongK ? threadIdx.x / kDepth + load * (kRepairThreads / kDepth) : threadIdx.x % kLines;
  }
  SUBCUBER_DEVICE static int k_of(int load) {
    return kAlongK ? threadIdx.x % kDepth : threadIdx.x / kLines + load * (kRepairThreads / kLines);
  }

  Lines<Plan, kSide> lines_;
  const int* numbers_;
  bool conjugates_;
  Acc values_[kLoads];
};

template <class Acc>
class FmaProduct {
 public:
  static constexpr int kThreads = kRepairThreads, kHeight = kMarkedLines<Acc>, kCount = kHeight;
  static constexpr float kSpeed = 0, kStridedSpeed = 0;  // it never takes a fallback's place

  // The row is a chosen line of the tile, and the column one of the other side. A thread's sums lie in squares of 4 x 4.
  SUBCUBER_DEVICE static Coord place_of(int sum) {
    const int i = sum / 8, j = sum % 8, thread = threadIdx.x;
    return {i / 4 * 32 + thread / 16 * 4 + i % 4, j / 4 * 64 + thread % 16 * 4 + j % 4};
  }

  // The lines are `line_at(0)` to `line_at(count - 1)`, and the other side's from `first_other` on. Sums past them are
  // of no use.
  template <Place kSide, class Plan, class LineAt>
  SUBCUBER_DEVICE static void multiply(const Params<Plan>& params, int batch, LineAt line_at, int count, int first_other,
                                       Range ks, Acc (&results)[kCount]) {
    constexpr Place kOther = kSide == kA ? kB : kA;
    const int thread = threadIdx.x;
    RepairTiles<Acc>& tiles = shared_tiles();
    __syncthreads();
    if (thread < kHeight) tiles.marked_numbers[thread] = line_at(min(thread, count - 1));
    tiles.other_numbers[thread] = min(first_other + thread, line_count<kOther>(params) - 1);
    __syncthreads();

    RepairOperand<Plan, kSide, kHeight> marked(params, batch, tiles.marked_numbers);
    RepairOperand<Plan, kOther, kOtherLines> others(params, batch, tiles.other_numbers);
    Acc sums[kCount] = {};
    marked.load(ks.first), others.load(ks.first);
    SUBCUBER_NO_UNROLL for (int first_k = ks.first; first_k < ks.end; first_k += kRepairDepth<Acc>) {
      marked.store(tiles.marked), others.store(tiles.others);
      __syncthreads();
      marked.load(first_k + kRepairDepth<Acc>), others.load(first_k + kRepairDepth<Acc>);
      add_products(tiles, sums);
      __syncthreads();
    }
    // Through local memory, so that the stores can be a loop: unrolled, they would double the time of a compile.
    SUBCUBER_UNROLL for (int e = 0; e < kCount; ++e) results[e] = sums[e];
  }

 private:
  SUBCUBER_DEVICE static RepairTiles<Acc>& shared_tiles() {
    __shared__ RepairTiles<Acc> tiles;
    return tiles;
  }

  SUBCUBER_DEVICE static void add_products(const RepairTiles<Acc>& tiles, Acc (&sums)[kCount]) {
    using Four = Vector<Acc, 4>;
    _Pragma("unroll 4") for (int k = 0; k < kRepairDepth<Acc>; ++k) {
      Four x[2], y[2];
      SUBCUBER_UNROLL for (int half = 0; half < 2; ++half) {
        if (32 * half < kCount) x[half] = *reinterpret_cast<const Four*>(&tiles.marked[k][place_of(32 * half).row]);
        y[half] = *reinterpret_cast<const Four*>(&tiles.others[k][place_of(4 * half).col]);
      }
      SUBCUBER_UNROLL for (int e = 0; e < kCount; ++e) add_product(sums[e], x[e / 32][e / 8 % 4], y[e / 4 % 2][e % 4]);
    }
  }
};

}  // namespace subcuber::guard

// Computes the marked rows and columns of C as a classical product, on any GPU and in any layout.
#pragma once

#include <subcuber/core/output.cuh>
#include <subcuber/guard/repair_sums.cuh>
#include <subcuber/guard/scaling.cuh>

namespace subcuber::guard {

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

// One tile: the lines `line_at(0)`, `line_at(1)` and so on of one side, by the other side's from `first_other` on, over the
// values `ks` of k. `visit` gets each sum and its place in the tile. Past the other side's last line, that one repeats.
template <Place kSide, class Plan, class LineAt, class Visit>
SUBCUBER_DEVICE void multiply_lines(const Params<Plan>& params, int batch, LineAt line_at, int first_other, Range ks,
                                    RepairTiles<typename Plan::Acc>& tiles, Visit visit) {
  using Acc = typename Plan::Acc;
  constexpr Place kOther = kSide == kA ? kB : kA;
  constexpr int kDepth = kRepairDepth<Acc>, kSums = RepairSums<Acc>::kCount;
  const int thread = threadIdx.x;
  __syncthreads();
  if (thread < kMarkedLines<Acc>) tiles.marked_numbers[thread] = line_at(thread);
  tiles.other_numbers[thread] = min(first_other + thread, line_count<kOther>(params) - 1);
  __syncthreads();

  RepairOperand<Plan, kSide, kMarkedLines<Acc>> marked(params, batch, tiles.marked_numbers);
  RepairOperand<Plan, kOther, kOtherLines> others(params, batch, tiles.other_numbers);
  RepairSums<Acc> sums;
  marked.load(ks.first), others.load(ks.first);
  SUBCUBER_NO_UNROLL for (int first_k = ks.first; first_k < ks.end; first_k += kDepth) {
    marked.store(tiles.marked), others.store(tiles.others);
    __syncthreads();
    marked.load(first_k + kDepth), others.load(first_k + kDepth);
    sums.add_products(tiles);
    __syncthreads();
  }

  // Through local memory, so that the stores can be a loop: unrolled, they would double the time of a compile.
  Acc results[kSums];
  SUBCUBER_UNROLL for (int e = 0; e < kSums; ++e) results[e] = sums.at[e];
  SUBCUBER_NO_UNROLL for (int e = 0; e < kSums; ++e) visit(RepairSums<Acc>::place_of(e), results[e]);
}

// `dealt` counts the tiles before these, so that the CTAs take all sides and entries of the batch in turn.
template <Place kSide, class Plan>
SUBCUBER_DEVICE void repair_side(const Params<Plan>& params, int batch, unsigned& dealt,
                                 RepairTiles<typename Plan::Acc>& tiles) {
  using Acc = typename Plan::Acc;
  constexpr int kLines = kMarkedLines<Acc>;
  const int others = line_count<kSide == kA ? kB : kA>(params);
  const Marks own = marks<kSide>(params, batch);
  const unsigned sets = (*own.count + kLines - 1) / kLines;
  const unsigned total = sets * ((others + kOtherLines - 1) / kOtherLines);
  SUBCUBER_NO_UNROLL for (unsigned i = (blockIdx.x + gridDim.x - dealt) % gridDim.x; i < total; i += gridDim.x) {
    const int first = i % sets * kLines;
    const int count = *own.count - first, first_other = i / sets * kOtherLines;
    const auto line_at = [&](int number) { return own.list[first + min(number, count - 1)]; };
    multiply_lines<kSide>(params, batch, line_at, first_other, {0, params.matrices[kA].cols}, tiles, [&](Coord place, Acc sum) {
      const int line = tiles.marked_numbers[place.row], other = first_other + place.col;
      if (place.row >= count || other >= others) return;
      // Where a marked row crosses a marked column, the row's repair alone applies beta.
      if (kSide == kB && marks<kA>(params, batch).flags[other]) return;
      const Coord at = kSide == kA ? Coord{line, other} : Coord{other, line};
      store_output<Plan, PlainEpilogue>(params, batch, at, Vector<Acc, 1>{sum});
    });
  }
  dealt = (dealt + total) % gridDim.x;
}

template <class Plan>
SUBCUBER_DEVICE void repair(const Params<Plan>& params, const Work& work) {
  if (!status(params)->marked || is_switched_off(params, work)) return;
  __shared__ RepairTiles<typename Plan::Acc> tiles;
  unsigned dealt = 0;
  SUBCUBER_NO_UNROLL for (int batch = 0; batch < params.batch; ++batch) {
    repair_side<kA>(params, batch, dealt, tiles);
    repair_side<kB>(params, batch, dealt, tiles);
  }
}

}  // namespace subcuber::guard

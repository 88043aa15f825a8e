// A presum job on the side that also sums the squares of each line, which saves the guard a pass over A and B.
// A warp takes a strip: a few lines, for a stretch of k. balance.cuh adds up the strips' sums, always in one order.
#pragma once

#include <subcuber/guard/state.cuh>
#include <subcuber/jobs/groups.cuh>
#include <subcuber/jobs/strips.cuh>

namespace subcuber::guard {

template <class Plan, class Routine>
SUBCUBER_DEVICE void sum_and_measure(const Params<Plan>& params, const Job& job, unsigned warp, unsigned warps) {
  constexpr Place kSide = Routine::kSource;
  constexpr bool kAlongRow = Kind<Plan, kSide>::kLayout == kRowMajor, kAlongK = kAlongRow == (kSide == kA);
  // A warp's loads cover a patch of 4 x 64 elements, which is long where the matrix is contiguous.
  constexpr int kWidth = 8, kPatchLines = kAlongK ? 4 : 64, kPatchDepth = kAlongK ? 64 : 4;
  constexpr int kDepth = kAlongK ? Plan::kLongStrip : Plan::kShortStrip, kOwnLines = kAlongK ? 1 : kWidth;
  constexpr int kAhead = kPatchesAhead * kPatchDepth;
  using Element = typename Plan::Element;
  using Pairs = Vector<unsigned, kWidth / 2>;  // as words, or each element would take a register of its own
  const Matrix &source = params.matrices[kSide], &squares = params.matrices[kSquaresOf<Plan, kSide>];
  const unsigned sets = lines_in_block<kSide>(params) / kPatchLines, depths = squares.rows;
  const unsigned total = sets * depths * (source.batch_stride ? params.batch : 1);
  const auto coord = [](int line, int k) { return kSide == kA ? Coord{line, k} : Coord{k, line}; };
  // Made anew at each use: kept across a loop, the offsets of many blocks would fill the registers.
  const auto blocks = [&](int rows, int cols) {
    const Coord shape = block_shape<kSide>(params);
    return Coord{rows * opaque(shape.row), cols * opaque(shape.col)};
  };

  SUBCUBER_NO_UNROLL for (unsigned number = warp; number < total; number += warps) {
    const unsigned batch = number / (sets * depths), strip = number % (sets * depths), lane = threadIdx.x % 32;
    const int set = kAlongK ? strip / depths : strip % sets, depth = kAlongK ? strip % depths : strip / sets;
    const int line = set * kPatchLines + (kAlongK ? lane / 8 : lane % 8 * kWidth);
    const int end = min((depth + 1) * kDepth, params.block_k);
    int k = depth * kDepth + (kAlongK ? lane % 8 * kWidth : lane / 8);

    Pairs next[Routine::kInputs];
    const auto fetch = [&](int at) {
      const Cursor<Plan, kSide, kAlongRow> origin(source, batch, coord(line, at));
      Routine::gather([&](int input, int rows, int cols) {
        const auto own = origin + blocks(rows, cols);
        next[input] = bit_cast<Pairs>(own.template fetch<kWidth>());
        if (kAhead && at + kAhead < end) (own + coord(0, kAhead)).prefetch();
      });
    };
    float sums[kBlocksAcross<Plan, kSide>][kOwnLines] = {};
    fetch(k);
    SUBCUBER_NO_UNROLL for (; k < end; k += kPatchDepth) {
      Pairs inputs[Routine::kInputs], outputs[Routine::kOutputs];
      SUBCUBER_UNROLL for (int i = 0; i < Routine::kInputs; ++i) inputs[i] = next[i];
      if (k + kPatchDepth < end) fetch(k + kPatchDepth);
      // Two elements at a time, which leaves registers for the sums of squares.
      SUBCUBER_UNROLL for (int pair = 0; pair < kWidth / 2; ++pair) {
        Vector<float, 2> values[Routine::kInputs];
        Routine::gather([&](int input, int rows, int cols) {
          values[input] = convert<float>(bit_cast<Vector<Element, 2>>(inputs[input][pair]));
          SUBCUBER_UNROLL for (int e = 0; e < 2; ++e) {
            float& sum = sums[kSide == kA ? rows : cols][(2 * pair + e) % kOwnLines];
            sum = __fmaf_ru(values[input][e], values[input][e], sum);  // rounded up, it stays 0 only for zeros
          }
        });
        Routine::sum(values, [&](int output, int, int, Vector<float, 2> sum) {
          outputs[output][pair] = bit_cast<unsigned>(convert<Element>(sum));
        });
      }
      const Cursor<Plan, Routine::kTarget, kAlongRow> target(params.matrices[Routine::kTarget], batch,
                                                             coord(line, k) + blocks(job.target.row, job.target.col));
      Routine::for_each_output([&](int output, int rows, int cols) {
        (target + blocks(rows, cols)).put(bit_cast<Vector<Element, kWidth>>(outputs[output]));
      });
    }

    float* to = static_cast<float*>(squares.data) + batch * squares.batch_stride + depth * squares.row_stride + line;
    SUBCUBER_UNROLL for (int block = 0; block < kBlocksAcross<Plan, kSide>; ++block) {
      Vector<float, kOwnLines> own;
      SUBCUBER_UNROLL for (int i = 0; i < kOwnLines; ++i) {
        own[i] = sums[block][i];
        SUBCUBER_UNROLL for (int bit = kAlongK ? 1 : 8; bit < (kAlongK ? 8 : 32); bit *= 2) {
          own[i] += __shfl_xor_sync(~0u, own[i], bit);
        }
      }
      if ((kAlongK ? lane % 8 : lane / 8) == 0) {
        *reinterpret_cast<decltype(own)*>(to + block * lines_in_block<kSide>(params)) = own;
      }
    }
  }
}

// This warp's share of the jobs of a call's first launch, which also clears the status.
template <class Plan>
SUBCUBER_DEVICE void run_measuring_jobs(const Params<Plan>& params, const Work& work, unsigned warp, unsigned warps) {
  if (work.job_groups && warp == 0 && threadIdx.x % 32 == 0) {
    Status fresh{};
    fresh.finished = {params.block_m, params.block_n};
    *status(params) = fresh;
  }
  for_each_job_group<Plan>(typename Plan::SideRoutines(), work, [&](auto routine, Range jobs) SUBCUBER_INLINE {
    sum_and_measure<Plan, decltype(routine)>(params, Plan::tables().jobs[jobs.first], warp, warps);
  });
}

}  // namespace subcuber::guard

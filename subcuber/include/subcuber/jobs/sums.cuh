// Runs presum and postsum jobs, in a kernel of their own or on warps that a skeleton can spare.
// Sums are formed in the accumulator's type and rounded once.
#pragma once

#include <subcuber/core/output.cuh>
#include <subcuber/guard/scaling.cuh>
#include <subcuber/jobs/groups.cuh>
#include <subcuber/jobs/strips.cuh>

namespace subcuber {

// How many bytes of registers a thread may fill with a routine's inputs.
constexpr int kOwnInputBytes = 256, kSideInputBytes = 128;

// After the guard's pass over A and B, jobs start where that pass ended, since L2 still has that part.
template <class Plan> constexpr bool kFollowsMeasure = Plan::kHasScales && !Plan::kMeasuresOnTheSide;

constexpr int vector_width(int widest, int bytes_for_each, int budget) {
  return widest == 1 || widest * bytes_for_each <= budget ? widest : vector_width(widest / 2, bytes_for_each, budget);
}

// A warp on the side takes whole strips. In a kernel of their own, a CTA takes a strip and each warp a patch of it.
template <class Plan, class Routine, bool kOnTheSide>
SUBCUBER_DEVICE void run_jobs(const Params<Plan>& params, Range jobs, unsigned worker, unsigned workers) {
  using Acc = typename Plan::Acc;
  constexpr bool kAlongRow = Kind<Plan, Routine::kTarget>::kLayout != kColumnMajor;
  using Source = Cursor<Plan, Routine::kSource, kAlongRow>;
  using Target = Cursor<Plan, Routine::kTarget, kAlongRow>;
  constexpr int kElementBytes = sizeof(typename Source::Element), kInputs = Routine::kInputs;
  constexpr int kBudget = kOnTheSide ? kSideInputBytes : kOwnInputBytes;
  constexpr int kWidth = vector_width(16 / kElementBytes, kInputs * sizeof(Acc), kBudget);
  constexpr int kPatches = kOnTheSide ? kPatchesInStrip : 1;
  constexpr int kAhead = kOnTheSide && sizeof(typename Target::Element) == 2 ? kPatchesAhead : 0;
  using Values = Vector<Acc, kWidth>;
  constexpr Place kSide = Routine::kSource;
  constexpr bool kScales = Plan::kHasScales && (kSide == kA || kSide == kB), kAlongK = kAlongRow == (kSide == kA);
  if constexpr (Plan::kMeasuresOnTheSide) {
    if (!guard::status(params)->is_scaled[kSide]) return;
  }

  const Tables<Acc> tables = Plan::tables();
  const Matrix &source = params.matrices[Routine::kSource], &target = params.matrices[Routine::kTarget];
  const bool crosswise = Source::kLayout == kStrided
                             ? (llabs(source.col_stride) > llabs(source.row_stride)) == kAlongRow
                             : !Source::kIsContiguous;
  const Coord block = block_shape<Kind<Plan, Routine::kSource>::kSide>(params);
  const Strips<kWidth, kWidth * kElementBytes, kAlongRow> strips(block, jobs.end - jobs.first,
                                                                 target.batch_stride ? params.batch : 1, crosswise);
  // Made anew at each use: kept across a loop, the offsets of many blocks would fill the registers.
  const auto block_offsets = [&] {
    return [shape = Coord{opaque(block.row), opaque(block.col)}](int rows, int cols) {
      return Coord{rows * shape.row, cols * shape.col};
    };
  };

  SUBCUBER_NO_UNROLL for (unsigned number = worker; number < strips.count(); number += workers) {
    const unsigned strip = kFollowsMeasure<Plan> && !kOnTheSide ? strips.count() - 1 - number : number;
    const Patch first = strips.patch(strip, kOnTheSide ? 0 : threadIdx.x / 32);
    if constexpr (Plan::kMeasuresOnTheSide && kInputs > 1) {  // the sums of lines that are not scaled are there already
      const int line = kSide == kA ? first.at.row : first.at.col;
      if (!strips.contains(first.at) || !guard::any_is_scaled<kAlongK ? 1 : kWidth, kSide>(params, first.batch, line)) {
        continue;
      }
    }
    const Job& job = tables.jobs[jobs.first + first.job];
    const Range terms = job.terms;
    Vector<typename Source::Element, kWidth> fetched[kInputs];
    const auto fetch = [&](int term, Coord at, int patches_left) {
      const auto blocks = block_offsets();
      const Location& from = tables.terms[term].source;
      const Source origin(source, first.batch, at + blocks(from.row, from.col));
      const Coord ahead{kAhead * strips.step().row, kAhead * strips.step().col};
      Routine::gather([&](int input, int rows, int cols) {
        const Source own = origin + blocks(rows, cols);
        fetched[input] = own.template fetch<kWidth>();
        if (kAhead && patches_left >= kAhead) (own + ahead).prefetch();
      });
    };

    // The next term's loads, or the next patch's, are in flight while this one is summed and stored.
    Coord at = first.at;
    bool has_patch = strips.contains(at);
    if (has_patch) fetch(terms.first, at, kPatches - 1);
    SUBCUBER_NO_UNROLL for (int left = kPatches - 1; has_patch; --left, at = at + strips.step()) {
      has_patch = left > 0 && strips.contains(at + strips.step());
      Values inputs[kInputs] = {};
      SUBCUBER_NO_UNROLL for (int term = terms.first;; ++term) {
        const Acc coefficient = tables.terms[term].coefficient;
        if constexpr (kScales) {
          const auto blocks = block_offsets();
          const Location& from = tables.terms[term].source;
          Routine::gather([&](int i, int rows, int cols) {
            const Coord own = at + blocks(from.row + rows, from.col + cols);
            const Values values = guard::scaled<kSide, kAlongK>(params, first.batch, own, convert<Acc>(fetched[i]));
            inputs[i] = Routine::kReadsLoneBlocks ? values : inputs[i] + coefficient * values;
          });
        } else if (Routine::kReadsLoneBlocks || (term == terms.first && has_same_bits(coefficient, Acc(1)))) {
          // Each f64 instruction on the side stalls the tensor cores, whose pipe it shares: even a comparison.
          SUBCUBER_UNROLL for (int i = 0; i < kInputs; ++i) inputs[i] = convert<Acc>(fetched[i]);
        } else {
          SUBCUBER_UNROLL for (int i = 0; i < kInputs; ++i) {
            inputs[i] = inputs[i] + coefficient * convert<Acc>(fetched[i]);
          }
        }
        const bool is_last = Routine::kReadsLoneBlocks || term + 1 == terms.end;
        if (!is_last || has_patch) fetch(is_last ? terms.first : term + 1, is_last ? at + strips.step() : at, left - is_last);
        if (is_last) break;
      }

      const auto blocks = block_offsets();
      const Target origin(target, first.batch, at + blocks(job.target.row, job.target.col));
      Routine::sum(inputs, [&](int, int rows, int cols, Values values) {
        const Target output = origin + blocks(rows, cols);
        if constexpr (Routine::kTarget == kC) {
          const Coord at = output.position();
          store_output(params, first.batch, at, Plan::Epilogue::scaled_back(params, first.batch, at, values));
        } else {
          output.store(values);
        }
      });
    }
  }
}

// This warp's share of a launch's jobs, as number `warp` of the grid's `warps` that run them.
template <class Plan>
SUBCUBER_DEVICE void run_side_jobs(const Params<Plan>& params, const Work& work, unsigned warp, unsigned warps) {
  for_each_job_group<Plan>(typename Plan::SideRoutines(), work, [&](auto routine, Range jobs) SUBCUBER_INLINE {
    run_jobs<Plan, decltype(routine), true>(params, jobs, warp, warps);
  });
}

// The whole of a launch that has only jobs. A CTA has a warp for each patch of a strip.
template <class Plan>
SUBCUBER_DEVICE void run_sums(const Params<Plan>& params, const Work& work) {
  const auto run = [&](auto routine, Range jobs) SUBCUBER_INLINE {
    run_jobs<Plan, decltype(routine), false>(params, jobs, blockIdx.x, gridDim.x);
  };
  for_each_job_group<Plan, kFollowsMeasure<Plan>>(typename Plan::OwnRoutines(), work, run);
}

}  // namespace subcuber

// Runs presum and postsum jobs, in a kernel of their own or on warps that a skeleton can spare.
// Sums are formed in the accumulator's type and rounded once.
#pragma once

#include <subcuber/output.cuh>

namespace subcuber {

// How many bytes of registers a thread may fill with a routine's inputs.
constexpr int kOwnInputBytes = 512, kSideInputBytes = 128;

// Divides the blocks of some jobs into patches of one vector for each lane of a warp.
template <int kWidth, int kVectorBytes, bool kAlongRow>
class Patches {
 public:
  struct Spot {
    int job, batch;
    Coord at;
    bool is_inside;
  };

  // `crosswise`: the source is contiguous across the vectors, so a patch must be wide in both directions.
  SUBCUBER_DEVICE Patches(Coord shape, int jobs, int batch, bool crosswise)
      : length_(kAlongRow ? shape.col : shape.row),
        lines_(kAlongRow ? shape.row : shape.col),
        jobs_(jobs),
        lanes_log_(crosswise ? (kVectorBytes < 16 ? 3 : 2) : (kVectorBytes < 8 ? 5 : kVectorBytes < 16 ? 4 : 3)),
        strip_log_(crosswise ? 3 : 0),
        along_(((length_ / kWidth - 1) >> lanes_log_) + 1),
        strips_(((lines_ - 1) >> (5 - lanes_log_ + strip_log_)) + 1),
        count_((jobs_ * along_ * strips_ * batch) << strip_log_) {}

  SUBCUBER_DEVICE unsigned count() const { return count_; }

  // Neighbouring warps run all the jobs on one patch, so that the blocks they share come from cache.
  SUBCUBER_DEVICE Spot spot(unsigned patch) const {
    const int lane = threadIdx.x % 32;
    const unsigned job = take(patch, jobs_), in_strip = take(patch, 1u << strip_log_);
    const unsigned along = take(patch, along_), strip = take(patch, strips_);
    const int position = ((along << lanes_log_) + lane % (1 << lanes_log_)) * kWidth;
    const int line = (((strip << strip_log_) + in_strip) << (5 - lanes_log_)) + (lane >> lanes_log_);
    return {int(job), int(patch), kAlongRow ? Coord{line, position} : Coord{position, line},
            position < length_ && line < lines_};
  }

 private:
  // Removes the lowest digit of a mixed-radix number.
  SUBCUBER_DEVICE static unsigned take(unsigned& number, unsigned radix) {
    const unsigned digit = number % radix;
    number /= radix;
    return digit;
  }

  int length_, lines_;
  unsigned jobs_;
  int lanes_log_;  // 2^this lanes lie along a line
  int strip_log_;  // 2^this patches are taken across the lines before moving along them
  unsigned along_, strips_, count_;
};

constexpr int vector_width(int widest, int bytes_for_each, int budget) {
  return widest == 1 || widest * bytes_for_each <= budget ? widest : vector_width(widest / 2, bytes_for_each, budget);
}

template <class Plan, class Routine, bool kOnTheSide>
SUBCUBER_DEVICE void run_jobs(const Params& params, Range jobs, unsigned warp, unsigned warps) {
  using Acc = typename Plan::Acc;
  constexpr bool kAlongRow = Plan::Layouts::template of<Routine::kTarget> != kColumnMajor;
  using Source = Cursor<Plan, Routine::kSource, kAlongRow>;
  using Target = Cursor<Plan, Routine::kTarget, kAlongRow>;
  constexpr int kElementBytes = sizeof(typename Source::Element);
  constexpr int kWidth =
      vector_width(16 / kElementBytes, Routine::kInputs * sizeof(Acc), kOnTheSide ? kSideInputBytes : kOwnInputBytes);
  using Values = Vector<Acc, kWidth>;

  const Tables<Acc> tables = Plan::tables();
  const Matrix &source = params.matrices[Routine::kSource], &target = params.matrices[Routine::kTarget];
  const bool crosswise = Source::kLayout == kStrided ? (llabs(source.col_stride) > llabs(source.row_stride)) == kAlongRow
                                                     : !Source::kIsContiguous;
  const Coord block = block_shape(params, Routine::kSource);
  const Patches<kWidth, kWidth * kElementBytes, kAlongRow> patches(block, jobs.end - jobs.first,
                                                                   target.batch_stride ? params.batch : 1, crosswise);

  SUBCUBER_NO_UNROLL for (unsigned patch = warp; patch < patches.count(); patch += warps) {
    const Coord shape{opaque(block.row), opaque(block.col)};
    const auto blocks = [&](int rows, int cols) { return Coord{rows * shape.row, cols * shape.col}; };
    const auto for_each_term = [&](const auto& spot, auto visit) {
      const Range terms = tables.jobs[jobs.first + spot.job].terms;
      SUBCUBER_NO_UNROLL for (int t = terms.first; t < terms.end; ++t) {
        const Term<Acc>& term = tables.terms[t];
        visit(term.coefficient, Source(source, spot.batch, spot.at + blocks(term.source.row, term.source.col)));
      }
    };

#ifndef NO_SIDE_PREFETCH
    // A few warps cannot keep enough loads in flight to hide DRAM's latency, so they ask L2 for the next patch.
    if (kOnTheSide && patch + warps < patches.count()) {
      for_each_term(patches.spot(patch + warps), [&](Acc, const Source& from) {
        Routine::gather([&](int, int rows, int cols) { (from + blocks(rows, cols)).prefetch(); });
      });
    }
#endif

    const auto spot = patches.spot(patch);
    if (!spot.is_inside) continue;
    Values inputs[Routine::kInputs] = {};
    for_each_term(spot, [&](Acc coefficient, const Source& from) {
      Values loaded[Routine::kInputs];
      Routine::gather([&](int input, int rows, int cols) {
        loaded[input] = load_balanced<kWidth>(params, spot.batch, from + blocks(rows, cols));
      });
      SUBCUBER_UNROLL for (int i = 0; i < Routine::kInputs; ++i) inputs[i] = inputs[i] + coefficient * loaded[i];
    });

    const Location& first = tables.jobs[jobs.first + spot.job].target;
    const Target to(target, spot.batch, spot.at + blocks(first.row, first.col));
    Routine::sum(inputs, [&](int rows, int cols, Values values) {
      const Target output = to + blocks(rows, cols);
      if constexpr (Routine::kTarget == kC) {
        values = times_alpha<Plan>(params, spot.batch, output.position(), values);
        if (has_addend(params)) values = plus_addend<Plan>(params, spot.batch, output.position(), values);
      }
      output.store(values);
    });
  }
}

// Runs this warp's share of a launch's jobs, as warp number `warp` of `warps`.
template <class Plan, bool kOnTheSide, int... kNumbers, class... Each>
SUBCUBER_DEVICE void run_job_groups(Routines<Numbered<kNumbers, Each>...>, const Params& params, const Work& work,
                                    unsigned warp, unsigned warps) {
  SUBCUBER_NO_UNROLL for (int g = work.first_group; g < work.first_group + work.groups; ++g) {
    [[maybe_unused]] const JobGroup group = Plan::tables().job_groups[g];
    ((group.routine == kNumbers ? run_jobs<Plan, Each, kOnTheSide>(params, group.jobs, warp, warps) : void()), ...);
  }
}

template <class Plan>
SUBCUBER_DEVICE void run_side_jobs(const Params& params, const Work& work, unsigned warp, unsigned warps) {
  run_job_groups<Plan, true>(typename Plan::SideRoutines(), params, work, warp, warps);
}

// The whole of a launch that has only jobs.
template <class Plan>
SUBCUBER_DEVICE void run_sums(const Params& params, const Work& work) {
  const unsigned warps = blockDim.x / 32, warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  run_job_groups<Plan, false>(typename Plan::OwnRoutines(), params, work, blockIdx.x * warps + warp, gridDim.x * warps);
}

}  // namespace subcuber

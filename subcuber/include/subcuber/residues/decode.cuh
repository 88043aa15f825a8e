// Postsum jobs over residues. They either store their sums as residues again, or decode them into C by the Chinese
// remainder theorem. A CTA of 128 threads takes a few patches in a row, and each thread 2 x 2 elements of each.
#pragma once

#include <subcuber/core/output.cuh>
#include <subcuber/guard/state.cuh>
#include <subcuber/jobs/groups.cuh>
#include <subcuber/residues/reconstruct.cuh>
#include <subcuber/residues/storage.cuh>

namespace subcuber::residues {

// One thread's elements of one job, in any plane.
template <class Plan, class Routine>
class Postsums {
  using Source = Blocks<Plan, Routine::kSource>;

 public:
  const Job& job;
  const int batch;
  const Coord at;       // of the first element, within a block; the others are one column on, and 8 rows down
  const size_t offset;  // of their four bytes, within a tiled block

  SUBCUBER_DEVICE Postsums(const Params<Plan>& params, const Work& work, const Job& job, int batch, Coord patch)
      : job(job),
        batch(batch),
        at(patch + in_patch(threadIdx.x / 4, threadIdx.x % 4 * 4)),
        offset(patch_offset(patch, params.block_n) + 4 * threadIdx.x),
        source_(params, work, batch),
        cols_(params.block_n) {}

  // Calls `store(output, rows, cols, residues)` for each of the job's sums.
  template <class Store>
  SUBCUBER_DEVICE void run(int number, Store store) const {
    const Plane plane = Plan::plane(number);
    const Term<int>* terms = Plan::tables().terms;
    Four inputs[Routine::kInputs];
    Routine::gather([&](int input, int rows, int cols) {
      const Four first = load(number, terms[job.terms.first], rows, cols);
      inputs[input] = Routine::kReadsLoneBlocks ? first : Coefficient{terms[job.terms.first].coefficient} * first;
    });
    SUBCUBER_NO_UNROLL for (int t = job.terms.first + 1; !Routine::kReadsLoneBlocks && t < job.terms.end; ++t) {
      Routine::gather([&](int input, int rows, int cols) {
        inputs[input] = inputs[input] + Coefficient{terms[t].coefficient} * load(number, terms[t], rows, cols);
      });
    }
    Routine::sum(inputs, store);
  }

 private:
  SUBCUBER_DEVICE Four load(int number, const Term<int>& term, int rows, int cols) const {
    const auto* block = source_.start(number, term.source) + source_.shift(rows, cols);
    if constexpr (Kind<Plan, Routine::kSource>::kIsTiled) {
      return Four::from_bytes(__ldcs(reinterpret_cast<const unsigned*>(block + offset)), Plan::plane(number));
    } else {  // cuBLAS's sums, which are not reduced yet
      const int2* first = reinterpret_cast<const int2*>(block + size_t(at.row) * cols_ + at.col);
      const int2 upper = __ldcs(first), lower = __ldcs(first + 4 * size_t(cols_));
      const int sums[] = {upper.x, upper.y, lower.x, lower.y};
      return Four::of(sums, Plan::plane(number));
    }
  }

  Source source_;
  int cols_;
};

template <class Plan, class Routine, class Visit>
SUBCUBER_DEVICE void for_each_postsum(const Params<Plan>& params, const Work& work, Range jobs, Visit visit) {
  constexpr int kInRow = Routine::kInputs == 1 ? kChunkSide / kPatchCols : 1;  // light jobs share one division
  const unsigned job_count = jobs.end - jobs.first, across = params.block_n / (kInRow * kPatchCols);
  const unsigned down = params.block_m / kPatchRows, total = job_count * across * down * params.batch;
  SUBCUBER_NO_UNROLL for (unsigned number = blockIdx.x; number < total; number += gridDim.x) {
    const unsigned place = number / job_count, row = place / across;
    const Job& job = Plan::tables().jobs[jobs.first + number % job_count];
    SUBCUBER_NO_UNROLL for (int i = 0; i < kInRow; ++i) {
      const Coord patch{int(row % down * kPatchRows), int((place % across * kInRow + i) * kPatchCols)};
      if (Plan::kSkipsUpper && patch.col >= patch.row + kPatchRows) break;
      visit(Postsums<Plan, Routine>(params, work, job, row / down, patch));
    }
  }
}

template <class Plan>
SUBCUBER_DEVICE void sum_products(const Params<Plan>& params, const Work& work) {
  for_each_job_group<Plan>(typename Plan::OwnRoutines(), work, [&](auto routine, Range jobs) {
    using Routine = decltype(routine);
    for_each_postsum<Plan, Routine>(params, work, jobs, [&](const Postsums<Plan, Routine>& sums) {
      const Blocks<Plan, Routine::kTarget> target(params, work, sums.batch);
      SUBCUBER_NO_UNROLL for (int plane = work.first_plane; plane < work.first_plane + work.planes; ++plane) {
        sums.run(plane, [&](int, int rows, int cols, const Four& sum) {
          auto* block = target.start(plane, sums.job.target) + target.shift(rows, cols);
          __stcs(reinterpret_cast<unsigned*>(block + sums.offset), sum.bytes());
        });
      }
    });
  });
}

template <class Plan, class Routine>
SUBCUBER_DEVICE void decode_patch(const Params<Plan>& params, const Postsums<Plan, Routine>& sums) {
  using Acc = typename Plan::Acc;
  const auto place = [&](int rows, int cols) {
    return sums.at + Coord{(sums.job.target.row + rows) * params.block_m, (sums.job.target.col + cols) * params.block_n};
  };
  // The scales are loaded first, since no load can move above a store.
  int row_exponents[Routine::kOutputs][2] = {}, col_exponents[Routine::kOutputs][2] = {};
  if constexpr (Plan::kIsGuarded) {
    Routine::for_each_output([&](int output, int rows, int cols) {
      SUBCUBER_UNROLL for (int i = 0; i < 2; ++i) {
        row_exponents[output][i] = guard::measure_of<kA>(params, sums.batch, place(rows, cols).row + 8 * i).exponent;
        col_exponents[output][i] = guard::measure_of<kB>(params, sums.batch, place(rows, cols).col + i).exponent;
      }
    });
  }
  // All planes are first brought down to bytes, which leaves the registers to the loads in flight.
  unsigned bytes[Routine::kOutputs][Plan::kPlanes];
  SUBCUBER_UNROLL for (int plane = 0; plane < Plan::kPlanes; ++plane) {
    sums.run(plane, [&](int output, int, int, const Four& sum) { bytes[output][plane] = sum.bytes(); });
  }
  Routine::for_each_output([&](int output, int rows, int cols) {
    SUBCUBER_UNROLL for (int lower = 0; lower < 2; ++lower) {
      const Coord at = place(rows, cols) + Coord{8 * lower, 0};
      Vector<Acc, 2> values;
      SUBCUBER_UNROLL for (int e = 0; e < 2; ++e) {
        values[e] = reconstruct<Plan>(bytes[output], 2 * lower + e, row_exponents[output][lower] + col_exponents[output][e]);
      }
      store_output(params, sums.batch, at, values);
    }
  });
}

template <class Plan>
SUBCUBER_DEVICE void decode(const Params<Plan>& params, const Work& work) {
  for_each_job_group<Plan>(typename Plan::DecodingRoutines(), work, [&](auto routine, Range jobs) {
    for_each_postsum<Plan, decltype(routine)>(params, work, jobs,
                                              [&](const auto& sums) { decode_patch(params, sums); });
  });
}

}  // namespace subcuber::residues

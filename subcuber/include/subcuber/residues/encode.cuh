// Presum jobs that encode. A thread scales four neighbours along k from each of a job's inputs, and rounds them to
// integers. For each plane in turn it then takes their residues, forms the job's sums, and stores those.
#pragma once

#include <subcuber/guard/state.cuh>
#include <subcuber/jobs/groups.cuh>
#include <subcuber/residues/modular.cuh>
#include <subcuber/residues/storage.cuh>

namespace subcuber::residues {

// A place in an operand, as a line and a position along k.
struct Spot {
  int line, k;
};

// Shares out a block in areas of 512 elements, one for a CTA of 128 threads. An area is long in the direction in which
// the source is contiguous, and each warp's store is contiguous in the target.
template <bool kIsTiled>
class Areas {
 public:
  SUBCUBER_DEVICE Areas(Spot block, bool along_k)
      : size_(along_k ? Spot{8, 64} : kIsTiled ? Spot{32, 16} : Spot{16, 32}), per_chunk_(kChunkSide / size_.k),
        sets_(block.line / size_.line), depths_(block.k / size_.k), along_k_(along_k) {}

  SUBCUBER_DEVICE unsigned count() const { return sets_ * depths_; }

  SUBCUBER_DEVICE Spot own(unsigned area) const {
    constexpr int kLanesAlongK = kIsTiled ? 4 : 8;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps_along_k = size_.k / (4 * kLanesAlongK);
    const unsigned set = along_k_ ? area / depths_ : area / per_chunk_ % sets_;
    const unsigned depth = along_k_ ? area % depths_ : area / per_chunk_ / sets_ * per_chunk_ + area % per_chunk_;
    return {int(set) * size_.line + warp / warps_along_k * (32 / kLanesAlongK) + lane / kLanesAlongK,
            int(depth) * size_.k + (warp % warps_along_k * kLanesAlongK + lane % kLanesAlongK) * 4};
  }

 private:
  Spot size_;
  unsigned per_chunk_, sets_, depths_;
  bool along_k_;
};

// The integer that stands for a real number, or for one part of a complex one.
template <class Plan, class Real>
SUBCUBER_DEVICE auto as_integer(Real value, Real scale) {
  if constexpr (Plan::kModulus > 0) return int(value % Plan::kModulus);
  else if constexpr (kIsWhole<Real>) return value;
  // The compiler would otherwise convert again for each plane.
  else if constexpr (sizeof(Real) == 4) return opaque(__float2int_rn(value * scale));
  else return opaque(__double2ll_rn(value * scale));
}

// Adds `coefficient` times the four integers at `at`. Whatever a line that the guard marks turns into, it reaches no
// other line of C, since the scheme is exact.
template <Place kSide, class Part, class Plan, class Whole>
SUBCUBER_DEVICE void add_integers(Whole (&sums)[4], Part coefficient, const Params<Plan>& params, int batch, Coord at) {
  using Real = typename Plan::Real;
  constexpr int kWidth = 16 / sizeof(typename Plan::Acc);
  guard::Measure line = {};
  if constexpr (Plan::kIsGuarded) line = guard::measure_of<kSide>(params, batch, kSide == kA ? at.row : at.col);
  const auto exponents = guard::k_exponents<4>(params, kSide == kA ? at.col : at.row);
  const Cursor<Plan, kSide, kSide == kA> cursor(params.matrices[kSide], batch, at);
  SUBCUBER_UNROLL for (int first = 0; first < 4; first += kWidth) {
    const auto values = (cursor + (kSide == kA ? Coord{0, first} : Coord{first, 0})).template load<kWidth>();
    SUBCUBER_UNROLL for (int e = 0; e < kWidth; ++e) {
      Real scale = 1;
      if constexpr (Plan::kIsGuarded) scale = guard::encoding_scale<kSide, Plan>(values[e], line, exponents[first + e]);
      if constexpr (kIsComplex<Whole>) {
        const Real signed_scale = conjugates<kSide>(params) ? -scale : scale;
        sums[first + e].real += coefficient * as_integer<Plan>(values[e].real, scale);
        sums[first + e].imag += coefficient * as_integer<Plan>(values[e].imag, signed_scale);
      } else {
        sums[first + e] += coefficient * as_integer<Plan>(values[e], scale);
      }
    }
  }
}

template <class Plan, class Routine>
SUBCUBER_DEVICE void run_encoding_jobs(const Params<Plan>& params, const Work& work, Range jobs) {
  constexpr Place kSide = Routine::kSource;
  constexpr bool kIsTiled = Kind<Plan, Routine::kTarget>::kIsTiled;
  using Part = Either<(sizeof(typename Plan::Real) == 4 || Plan::kModulus > 0) && Routine::kReadsLoneBlocks, int, long long>;
  using Whole = Either<kIsComplex<typename Plan::Acc>, Complex<Part>, Part>;
  // With one input, a thread would have too few loads in flight. It then takes four lines, a quarter of a chunk apart.
  constexpr int kLines = Routine::kInputs == 1 ? 4 : 1, kApart = kChunkSide / kLines;
  const auto tables = Plan::tables();
  const Coord shape = block_shape<kSide>(params);
  const Areas<kIsTiled> areas({(kSide == kA ? shape.row : shape.col) / kLines, params.block_k},
                              Lines<Plan, kSide>(params, 0).run_along_k());
  const unsigned job_count = jobs.end - jobs.first, per_entry = job_count * areas.count();
  const unsigned total = per_entry * (params.matrices[kSide].batch_stride ? params.batch : 1);

  SUBCUBER_NO_UNROLL for (unsigned number = blockIdx.x; number < total; number += gridDim.x) {
    const int batch = number / per_entry;
    const Job& job = tables.jobs[jobs.first + number % job_count];
    Spot spot = areas.own(number % per_entry / job_count);
    if constexpr (kLines > 1) spot.line += (spot.line & -kApart) * (kLines - 1);

    Whole integers[kLines][Routine::kInputs][4] = {};
    SUBCUBER_NO_UNROLL for (int t = job.terms.first;; ++t) {
      const Term<int>& term = tables.terms[t];
      Routine::gather([&](int input, int rows, int cols) {
        const Coord origin{(term.source.row + rows) * shape.row, (term.source.col + cols) * shape.col};
        const Part coefficient = Routine::kReadsLoneBlocks ? 1 : term.coefficient;
        SUBCUBER_UNROLL for (int own = 0; own < kLines; ++own) {
          const int line = spot.line + own * kApart;
          const Coord at = kSide == kA ? Coord{line, spot.k} : Coord{spot.k, line};
          add_integers<kSide>(integers[own][input], coefficient, params, batch, at + origin);
        }
      });
      if (Routine::kReadsLoneBlocks || t + 1 == job.terms.end) break;
    }

    Blocks<Plan, Routine::kTarget> target(params, work, batch);
    auto* to =
        target.start(work.first_plane, job.target) +
        (kIsTiled ? chunked_offset(spot.line, spot.k, params.block_k) : size_t(spot.line) * params.block_k + spot.k);
    const size_t to_next_line = kApart * size_t(kIsTiled ? kChunkSide : params.block_k);
    SUBCUBER_NO_UNROLL for (int p = work.first_plane; p < work.first_plane + work.planes; ++p) {
      const Modulus modulus = Plan::plane(p).modulus;
      const Plane plane{modulus, Plan::plane(p).coefficients};
      target.forget_shifts();
      SUBCUBER_UNROLL for (int own = 0; own < kLines; ++own) {
        Four inputs[Routine::kInputs];
        SUBCUBER_UNROLL for (int i = 0; i < Routine::kInputs; ++i) inputs[i] = Four::of(integers[own][i], plane);
        Routine::sum(inputs, [&](int, int rows, int cols, const Four& sum) {
          auto* word = reinterpret_cast<unsigned*>(to + own * to_next_line + target.shift(rows, cols));
          // Operands that are not tiled are for cuBLAS, which multiplies signed bytes.
          __stcs(word, kIsTiled ? sum.bytes() : sum.signed_bytes());
        });
      }
      to += target.to_next_plane();
    }
  }
}

template <class Plan>
SUBCUBER_DEVICE void encode(const Params<Plan>& params, const Work& work) {
  for_each_job_group<Plan>(typename Plan::EncodingRoutines(), work, [&](auto routine, Range jobs) {
    run_encoding_jobs<Plan, decltype(routine)>(params, work, jobs);
  });
}

}  // namespace subcuber::residues

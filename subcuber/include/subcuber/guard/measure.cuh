// Measures every line in one pass, and finds its scale. A line that may have outliers takes a second pass, without them.
#pragma once

#include <subcuber/guard/line_set.cuh>

namespace subcuber::guard {

template <Place kSide, class Plan>
SUBCUBER_DEVICE void record(const Params<Plan>& params, int batch, int line, Measure measure) {
  if constexpr (Plan::kHasScales) {
    if (measure.exponent < -Plan::kLargestScale) measure = {0, 0, infinity()};
    const auto scale = isfinite(measure.angle) ? power_of_two<typename Plan::Acc>(-measure.exponent) : 0;
    if (line < lines_to_measure<kSide>(params)) scales<kSide>(params, batch)[line] = scale;
  }
  if (line < line_count<kSide>(params)) measures<kSide>(params, batch)[line] = measure;
}

// For each of a set's lines.
struct FoundOutliers {
  unsigned cuts[32];
  int counts[32], places[32][kMostOutliers];
};

// The cut above which a line's elements are outliers, or 0 if none is. They are over 8 times the ninth largest of the
// lanes' largest elements, which the first pass has left.
template <class Plan, Place kSide>
SUBCUBER_DEVICE unsigned find_cut(const LineSet<Plan, kSide>& set, const unsigned (&tops)[33], FoundOutliers& found) {
  using Real = typename Plan::Real;
  const unsigned own = tops[set.lane];
  unsigned top = 0, rank = 0;
  SUBCUBER_UNROLL for (int i = 0; i < 32; ++i) top = max(top, tops[i]), rank += tops[i] + (i < set.lane) > own;
  if (rank == kMostOutliers && set.is_in_first_segment()) {
    const unsigned cut = (own >> 16) + (3 << kExponentShift<Real> >> 16);
    found.cuts[set.own] = top >> 16 > cut && top < DigitSums<Real>::kInfinity ? cut : 0, found.counts[set.own] = 0;
  }
  __syncthreads();
  return found.cuts[set.own];
}

// Replaces `measure` by that of the rest, if the line's outliers are few enough and the rest can be scaled.
template <class Plan, Place kSide>
SUBCUBER_DEVICE void take_outliers(const Params<Plan>& params, int batch, const LineSet<Plan, kSide>& set,
                                   MeasureExchange& exchange, FoundOutliers& found, Measure& measure) {
  const unsigned cut = find_cut(set, exchange.tops[set.own], found);
  if (!__syncthreads_or(cut)) return;
  const int most = min(max(set.lines.length / (Plan::kTermsPerOutlier / kPartsOf<typename Plan::Acc>), 1), kMostOutliers);
  int *const count = found.counts + set.own, *const places = found.places[set.own];
  Measure rest = set.template measure<typename Plan::Contents>(cut, exchange, [&](auto& values, int k) SUBCUBER_INLINE {
    SUBCUBER_UNROLL for (int i = 0; i < set.kInFlight; ++i) {
      if (size_key(values[i]) <= cut) continue;
      values[i] = {};
      if (const int slot = atomicAdd(count, 1); slot < most) places[slot] = k + 32 * i;
      else return false;
    }
    return true;
  });
  if (!cut || *count > most || !set.is_in_first_segment() || set.lane >= *count) return;
  int rank = 0;
  SUBCUBER_NO_UNROLL for (int i = 0; i < *count; ++i) rank += places[i] < places[set.lane];
  outlier_places<kSide>(params, batch, set.line)[rank] = places[set.lane];
  rest.outliers = *count, rest.cut = cut;
  if (rest.angle != infinity()) measure = rest;
}

template <class Plan>
SUBCUBER_DEVICE void clear(const Params<Plan>& params, Place place, size_t words) {
  for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < words; i += size_t(gridDim.x) * blockDim.x) {
    static_cast<int*>(params.matrices[place].data)[i] = 0;
  }
}

// A call's first launch, so it also clears what later ones count in. `FastTime` in plan/guard.py explains the limit.
template <class Plan>
SUBCUBER_DEVICE void start_call(const Params<Plan>& params) {
  const Matrix &all = params.matrices[Plan::kMarks], &c = params.matrices[kC];
  clear(params, Plan::kMarks, size_t(all.rows) * all.cols * params.batch);
  if constexpr (Plan::kEquilibrates) clear(params, Plan::kKExponents, params.matrices[Plan::kKExponents].cols / 4);
  if constexpr (Plan::kRepairs) clear(params, Plan::kRepairCounts, params.matrices[Plan::kRepairCounts].rows);
  if (blockIdx.x + threadIdx.x > 0) return;
  Status fresh{};
  fresh.elements = size_t(c.rows) * c.cols * params.batch;
  if constexpr (Plan::kRepairs) {
    const double fast = Plan::kPerTerm + Plan::kPerOperand * (1.0 / c.rows + 1.0 / c.cols) +
                        Plan::kPerResult / max(params.matrices[kA].cols, 1);
    fresh.limit = fresh.elements * fmax((1 - fast) / Plan::kPerRepairedTerm, Plan::kLeastRepaired);
  }
  *status(params) = fresh;
}

template <class Plan, Place kSide>
SUBCUBER_DEVICE void measure_set(const Params<Plan>& params, int batch, const LineSet<Plan, kSide>& set,
                                 MeasureExchange& exchange, FoundOutliers& found) {
  Measure measure = set.template measure<typename Plan::Contents>(true, exchange, [](auto&, int) { return true; });
  if constexpr (Plan::kTakesOutliers) take_outliers(params, batch, set, exchange, found, measure);
  if (set.leads_line()) record<kSide>(params, batch, set.line, measure);
}

template <class Plan>
SUBCUBER_DEVICE void measure(const Params<Plan>& params, const Work& work) {
  __shared__ MeasureExchange exchange;
  __shared__ FoundOutliers found;
  if (work.first_job_group == kA) start_call(params);
  for_each_line_set(params, work, [&](const auto& set, int batch) SUBCUBER_INLINE {
    measure_set(params, batch, set, exchange, found);
  });
}

}  // namespace subcuber::guard

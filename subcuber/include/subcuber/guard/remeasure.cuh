// Measures the lines again where equilibrate.cuh has changed them. Their outliers and traits stay as they were found.
#pragma once

#include <subcuber/guard/line_set.cuh>

namespace subcuber::guard {

template <class Plan, Place kSide>
SUBCUBER_DEVICE void remeasure_set(const Params<Plan>& params, int batch, const LineSet<Plan, kSide>& set, int span,
                                   MeasureExchange& exchange) {
  Measure own = measure_of<kSide>(params, batch, set.line);
  const bool is_scaled = isfinite(own.angle) && set.line < set.lines.count;
  own.exponent = 0;
  const Measure fresh = set.template measure<NoContents>(is_scaled, exchange, [&](auto& values, int k) SUBCUBER_INLINE {
    SUBCUBER_UNROLL for (int i = 0; i < set.kInFlight; ++i) {
      const int exponent = k_exponents<1>(params, min(k + 32 * i, set.lines.length - 1))[0];
      values[i] = times(encoding_scale<kSide, Plan>(values[i], own, exponent), values[i]);
    }
    return true;
  });
  if (!set.leads_line() || !is_scaled) return;
  own.exponent = fresh.exponent, own.norm = fresh.norm, own.angle = fresh.angle;
  const bool has_scales = isfinite(own.angle) && abs(own.exponent) + span < kExponentBias<typename Plan::Real>;
  const bool is_trusted = has_scales && !Plan::Contents::rounds_whole_numbers(own, span);
  measures<kSide>(params, batch)[set.line] = is_trusted ? own : Measure{0, 0, infinity()};
}

template <class Plan>
SUBCUBER_DEVICE void remeasure(const Params<Plan>& params, const Work& work) {
  __shared__ MeasureExchange exchange;
  const int span = status(params)->k_span;
  if (!span) return;
  for_each_line_set(params, work, [&](const auto& set, int batch) SUBCUBER_INLINE {
    remeasure_set(params, batch, set, span, exchange);
  });
}

}  // namespace subcuber::guard

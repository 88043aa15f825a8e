// Adds to C the terms that the fast kernel left out: those of which a factor is an outlier. A thread takes one column, and a
// few neighbouring rows, so that diagonals and bands are read in whole sectors in every layout.
#pragma once

#include <subcuber/core/output.cuh>
#include <subcuber/guard/state.cuh>

namespace subcuber::guard {

constexpr int kOutlierRows = 8;

// `wanted` has a bit for each of the sums, which run down a column from `at` on.
template <class Plan, class Acc>
SUBCUBER_DEVICE void add_to_output(const Params<Plan>& params, int batch, Coord at, const Vector<Acc, kOutlierRows>& sums,
                                   unsigned wanted) {
  const bool conjugates = Plan::kIsGram && is_hermitian(params.flags);
  SUBCUBER_NO_UNROLL for (int is_image = 0; is_image <= Plan::kIsGram; ++is_image) {
    const bool is_skipped = Plan::kIsGram && params.flags & (is_image ? kSkipsUpper : kSkipsLower);
    const auto is_stored = [&](int r) { return wanted >> r & 1 && (at.row + r == at.col ? !is_image : !is_skipped); };
    const auto cursor = [&](int r) {
      return Cursor<Plan, kC>(params.matrices[kC], batch, is_image ? Coord{at.col, at.row + r} : at + Coord{r, 0});
    };
    Vector<Acc, 1> earlier[kOutlierRows];
    SUBCUBER_UNROLL for (int r = 0; r < kOutlierRows; ++r) {
      if (is_stored(r)) earlier[r] = cursor(r).template load<1>();
    }
    SUBCUBER_UNROLL for (int r = 0; r < kOutlierRows; ++r) {
      const bool is_real = conjugates && at.row + r == at.col;
      const Vector<Acc, 1> sum{is_real ? real_part(sums[r]) : conjugate_if(is_image && conjugates, sums[r])};
      if (is_stored(r)) cursor(r).store(earlier[r] + times_alpha(params, sum));
    }
  }
}

template <class Plan>
SUBCUBER_DEVICE void add_outlier_terms(const Params<Plan>& params, int batch, Coord at) {
  using Acc = typename Plan::Acc;
  const Lines<Plan, kA> a(params, batch);
  const Lines<Plan, kB> b(params, batch);
  const bool has_marks = status(params)->marked;
  if (at.col >= b.count || (has_marks && marks<kB>(params, batch).flags[at.col])) return;
  const int col_outliers = measure_of<kB>(params, batch, at.col).outliers;
  Measure rows[kOutlierRows];
  unsigned wanted = 0, most = 0;
  SUBCUBER_UNROLL for (int r = 0; r < kOutlierRows; ++r) {
    const int row = at.row + r;
    rows[r] = measure_of<kA>(params, batch, row);
    if (row >= a.count || (Plan::kIsGram && row < at.col) || (has_marks && marks<kA>(params, batch).flags[row])) continue;
    if (rows[r].outliers + col_outliers) wanted |= 1 << r, most = max(most, rows[r].outliers);
  }
  if (!wanted) return;

  Vector<Acc, kOutlierRows> sums = {};
  const auto add = [&](int r, Acc x, Acc y) {
    add_product(sums[r], conjugate_if(conjugates<kA>(params), x), conjugate_if(conjugates<kB>(params), y));
  };
  SUBCUBER_NO_UNROLL for (int i = 0; i < most; ++i) {
    int places[kOutlierRows];
    SUBCUBER_UNROLL for (int r = 0; r < kOutlierRows; ++r) {
      const bool has_one = wanted >> r & 1 && i < rows[r].outliers;
      places[r] = has_one ? outlier_places<kA>(params, batch, at.row + r)[i] : a.length;  // where both read as 0
    }
    SUBCUBER_UNROLL for (int r = 0; r < kOutlierRows; ++r) add(r, a.at(at.row + r, places[r]), b.at(at.col, places[r]));
  }
  SUBCUBER_NO_UNROLL for (int i = 0; i < col_outliers; ++i) {
    const int k = outlier_places<kB>(params, batch, at.col)[i];
    const Acc y = b.at(at.col, k);
    SUBCUBER_UNROLL for (int r = 0; r < kOutlierRows; ++r) {
      const Acc x = a.at(at.row + r, k);
      add(r, is_outlier(x, rows[r]) ? Acc{} : x, y);  // the row's own outliers have met all of the column
    }
  }
  add_to_output(params, batch, at, sums, wanted);
}

template <class Plan>
SUBCUBER_DEVICE void outliers(const Params<Plan>& params, const Work& work) {
  if (!status(params)->has_outliers || is_switched_off(params, work)) return;
  const size_t down = (line_count<kA>(params) + kOutlierRows - 1) / kOutlierRows;
  const size_t across = (line_count<kB>(params) + blockDim.x - 1) / blockDim.x;
  SUBCUBER_NO_UNROLL for (size_t i = blockIdx.x; i < down * across * params.batch; i += gridDim.x) {
    const size_t strip = i / across;
    add_outlier_terms(params, strip / down, {int(strip % down * kOutlierRows), int(i % across * blockDim.x + threadIdx.x)});
  }
}

}  // namespace subcuber::guard

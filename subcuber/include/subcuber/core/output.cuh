// The last arithmetic before a value goes to C: the one place where alpha and beta apply.
#pragma once

#include <subcuber/core/matrix_access.cuh>
#include <subcuber/core/scalars.cuh>

namespace subcuber {

// A Plan's Epilogue says how results are scaled back, and which elements of C a later launch will compute again.
struct PlainEpilogue {
  template <class Plan> SUBCUBER_DEVICE static bool scales_back(const Params<Plan>&, Coord) { return false; }
  template <class Plan, class Values>
  SUBCUBER_DEVICE static Values scaled_back(const Params<Plan>&, int, Coord, Values values) { return values; }
  template <class Plan> SUBCUBER_DEVICE static bool has_marks(const Params<Plan>&) { return false; }
  template <class Plan> SUBCUBER_DEVICE static bool is_marked(const Params<Plan>&, int, Coord) { return false; }
};

template <class Plan>
SUBCUBER_DEVICE bool has_factor(const Params<Plan>& params) {
  return !is_one(params.alpha);
}

template <class Plan, class Acc, int N>
SUBCUBER_DEVICE Vector<Acc, N> times_alpha(const Params<Plan>& params, const Vector<Acc, N>& values) {
  if (kIsComplex<Acc> && !has_factor(params)) return values;  // 0 times an infinite part would be a NaN
  return scalar_as<Acc>(params.alpha) * values;
}

// With beta = 0 nothing may be read, since C may hold NaNs.
template <class Plan>
SUBCUBER_DEVICE bool has_addend(const Params<Plan>& params) {
  return !is_zero(params.beta);
}

// An element in a marked line keeps the caller's value, which the repair will multiply by beta.
template <class Epilogue, class Plan, class Acc, int N>
SUBCUBER_DEVICE Vector<Acc, N> plus_addend(const Params<Plan>& params, int batch, Coord at,
                                           const Vector<Acc, N>& values) {
  const Vector<Acc, N> addends = Cursor<Plan, kC>(params.addend, batch, at).template load<N>();
  Vector<Acc, N> sums = values + scalar_as<Acc>(params.beta) * addends;
  if (Epilogue::has_marks(params)) {
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) {
      if (Epilogue::is_marked(params, batch, at + Coord{0, i})) sums[i] = addends[i];
    }
  }
  return sums;
}

// Integers wrap around, or are taken modulo the Plan's modulus. `values` are not negative then.
template <class Plan, class Whole, int N>
SUBCUBER_DEVICE Vector<Whole, N> whole_output(const Params<Plan>& params, int batch, Coord at, Vector<Whole, N> values) {
  const auto in_ring = [](long long x) -> unsigned long long {
    if constexpr (Plan::kModulus > 0) return (x % Plan::kModulus + Plan::kModulus) % Plan::kModulus;
    else return x;
  };
  if (params.alpha.whole == 1 && params.beta.whole == 0) return values;
  Vector<Whole, N> addends = {};
  if (params.beta.whole) addends = Cursor<Plan, kC>(params.addend, batch, at).template load<N>();
  SUBCUBER_UNROLL for (int i = 0; i < N; ++i) {
    values[i] = in_ring(in_ring(params.alpha.whole) * values[i] + in_ring(params.beta.whole) * in_ring(addends[i]));
  }
  return values;
}

// Whether a Gram matrix's values from under the diagonal go to both triangles with nothing added.
template <class Plan>
SUBCUBER_DEVICE bool mirrors_plainly(const Params<Plan>& params) {
  return !has_addend(params) && !(params.flags & (kSkipsUpper | kSkipsLower));
}

// Neighbours in a row from `at` on, as neighbours in a column of the other triangle.
template <class Plan, class Acc, int N>
SUBCUBER_DEVICE void store_mirror_image(const Params<Plan>& params, int batch, Coord at, const Vector<Acc, N>& values) {
  Cursor<Plan, kC, false>(params.matrices[kC], batch, {at.col, at.row}).store(values);
}

// The element at `at`, on or under a Gram matrix's diagonal, or its mirror image.
template <class Plan, class Acc>
SUBCUBER_DEVICE void store_in_triangle(const Params<Plan>& params, int batch, Coord at, Acc value, bool is_image) {
  const bool is_diagonal = at.col == at.row, conjugates = is_hermitian(params.flags);
  if (!is_diagonal && params.flags & (is_image ? kSkipsUpper : kSkipsLower)) return;
  const Coord own = is_image ? Coord{at.col, at.row} : at;
  Vector<Acc, 1> result{is_diagonal && conjugates ? real_part(value) : conjugate_if(is_image && conjugates, value)};
  result = times_alpha(params, result);
  if (has_addend(params)) {
    const Acc addend = Cursor<Plan, kC>(params.addend, batch, own).template load<1>()[0];
    result[0] += scalar_as<Acc>(params.beta) * (is_diagonal && params.flags & kRealDiagonal ? real_part(addend) : addend);
  }
  Cursor<Plan, kC>(params.matrices[kC], batch, own).store(result);
}

// One element of a Gram matrix, in any case. Those above the diagonal are dropped: their mirror images store them.
template <class Epilogue, class Plan, class Acc>
SUBCUBER_DEVICE void store_with_mirror_image(const Params<Plan>& params, int batch, Coord at, Acc value) {
  if (at.col > at.row) return;
  if (Epilogue::has_marks(params) && Epilogue::is_marked(params, batch, at)) return;
  SUBCUBER_NO_UNROLL for (int is_image = 0; is_image <= (at.col != at.row); ++is_image) {
    store_in_triangle(params, batch, at, value, is_image);
  }
}

// Neighbours in a row of the product, from `at` on.
template <class Plan, class Epilogue = typename Plan::Epilogue, class Acc, int N>
SUBCUBER_DEVICE void store_output(const Params<Plan>& params, int batch, Coord at, Vector<Acc, N> values) {
  if constexpr (Plan::kIsGram) {
    if (N == 1 || at.col + N > at.row || !mirrors_plainly(params)) {
      SUBCUBER_UNROLL for (int i = 0; i < N; ++i) {
        store_with_mirror_image<Epilogue>(params, batch, at + Coord{0, i}, values[i]);
      }
      return;
    }
    Vector<Acc, N> image;
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) image[i] = conjugate_if(is_hermitian(params.flags), values[i]);
    store_mirror_image(params, batch, at, times_alpha(params, image));
  }
  if constexpr (kIsWhole<Acc>) {
    values = whole_output(params, batch, at, values);
  } else {
    values = times_alpha(params, values);
    if (!Plan::kIsGram && has_addend(params)) values = plus_addend<Epilogue>(params, batch, at, values);
  }
  Cursor<Plan, kC>(params.matrices[kC], batch, at).store(values);
}

}  // namespace subcuber

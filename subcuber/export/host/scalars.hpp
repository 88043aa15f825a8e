// Alpha and beta, from the types that an export's C function takes. Needs no CUDA.
#pragma once

#include <subcuber/host/description.hpp>

namespace subcuber::host {
namespace {

template <class Description, class Given>
Scalar scalar_of(Given given) {
  Scalar scalar{};
  if constexpr (Description::kIsComplex) scalar.real = given.real, scalar.imag = given.imag;
  else if constexpr (Description::kIsWhole) scalar.whole = given;
  else scalar.real = given;
  return scalar;
}

// As in BLAS, A and B are not read where k or alpha is 0.
template <class Description>
bool only_scales(const subcuber_problem& problem, const CallArguments& call) {
  const Scalar& alpha = call.alpha;
  return !problem.k || (Description::kIsWhole ? alpha.whole == 0 : alpha.real == 0 && alpha.imag == 0);
}

}  // namespace
}  // namespace subcuber::host

// Alpha and beta in a kernel's own types. The tests use only integer instructions: on Hopper, each f64 instruction stalls
// the tensor cores.
#pragma once

#include <subcuber/core/complex.cuh>
#include <subcuber/core/params.cuh>

namespace subcuber {

template <class Acc>
SUBCUBER_DEVICE Acc scalar_as(const Scalar& scalar) {
  if constexpr (kIsComplex<Acc>) return {decltype(Acc::real)(scalar.real), decltype(Acc::real)(scalar.imag)};
  else if constexpr (kIsWhole<Acc>) return scalar.whole;
  else return scalar.real;
}

// These two are for scalars that are not whole numbers.
SUBCUBER_DEVICE bool is_zero(const Scalar& scalar) {
  return (bit_cast<unsigned long long>(scalar.real) | bit_cast<unsigned long long>(scalar.imag)) << 1 == 0;
}

SUBCUBER_DEVICE bool is_one(const Scalar& scalar) {
  return has_same_bits(scalar.real, 1.0) && bit_cast<unsigned long long>(scalar.imag) << 1 == 0;
}

// Whether a Gram matrix conjugates one of its sides.
SUBCUBER_DEVICE bool is_hermitian(int flags) { return bool(flags & kConjugatesA) != bool(flags & kConjugatesB); }

}  // namespace subcuber

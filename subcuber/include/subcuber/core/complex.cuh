// Complex numbers, and functions that treat a real number as one.
#pragma once

#include <subcuber/core/vector.cuh>

namespace subcuber {

template <class Real>
struct alignas(2 * sizeof(Real)) Complex {
  Real real, imag;

  SUBCUBER_DEVICE Complex operator-() const { return {-real, -imag}; }
  SUBCUBER_DEVICE Complex operator+(Complex y) const { return {real + y.real, imag + y.imag}; }
  SUBCUBER_DEVICE Complex operator*(Complex y) const {
    return {real * y.real - imag * y.imag, real * y.imag + imag * y.real};
  }
  SUBCUBER_DEVICE void operator+=(Complex y) { *this = *this + y; }
};

template <class T> constexpr int kPartsOf = 1;
template <class Real> constexpr int kPartsOf<Complex<Real>> = 2;
template <class T> constexpr bool kIsComplex = kPartsOf<T> == 2;
template <class T> constexpr bool kIsWhole = kIsSame<T, int> || kIsSame<T, long long>;

template <class T>
SUBCUBER_DEVICE T conjugate_if(bool condition, T x) {
  if constexpr (kIsComplex<T>) x.imag = condition ? -x.imag : x.imag;
  return x;
}

template <class T>
SUBCUBER_DEVICE T real_part(T x) {
  if constexpr (kIsComplex<T>) x.imag = 0;
  return x;
}

template <class Real, class T>
SUBCUBER_DEVICE T times(Real factor, T x) {
  if constexpr (kIsComplex<T>) return {factor * x.real, factor * x.imag};
  else return factor * x;
}

template <class T>
SUBCUBER_DEVICE void add_product(T& sum, T x, T y) {
  if constexpr (kIsComplex<T>) {
    sum.real = fma(-x.imag, y.imag, fma(x.real, y.real, sum.real));
    sum.imag = fma(x.imag, y.real, fma(x.real, y.imag, sum.imag));
  } else {
    sum += x * y;
  }
}

}  // namespace subcuber

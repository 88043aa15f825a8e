// Lets the device's own headers compile for the CPU. What only a whole CTA can do is declared, and never called.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#undef __forceinline__
#define __forceinline__ inline

using std::fabs, std::fma, std::isfinite, std::max, std::min, std::rint;

extern uint3 threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
float __shfl_xor_sync(unsigned, float, int);
template <class T> T __ldg(const T*);
template <class T> T __ldcg(const T*);
template <class T> void __stcs(T*, T);

template <class To, class From>
To with_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

inline float __int_as_float(int x) { return with_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return with_bits<float>(x); }
inline unsigned __float_as_uint(float x) { return with_bits<unsigned>(x); }
inline int __double2hiint(double x) { return with_bits<long long>(x) >> 32; }
inline int __double2loint(double x) { return with_bits<long long>(x); }
inline double __hiloint2double(int high, int low) { return with_bits<double>(1ull * high << 32 | unsigned(low)); }
inline float __double2float_rd(double x) { return float(x) > x ? std::nextafter(float(x), -INFINITY) : float(x); }

// For operands whose exact result fits a double.
inline float __fmaf_ieee_rz(float x, float y, float z) {
  const double exact = double(x) * y + z;
  return fabs(float(exact)) > fabs(exact) ? std::nextafter(float(exact), 0.f) : float(exact);
}

inline unsigned __dp4a(unsigned x, unsigned y, unsigned sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += (x >> shift & 255) * (y >> shift & 255);
  return sum;
}

inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selectors) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= ((1ull * y << 32 | x) >> 8 * (selectors >> 4 * i & 7) & 255) << 8 * i;
  return result;
}

inline unsigned __viaddmin_u16x2(unsigned x, unsigned y, unsigned z) {
  const auto half = [&](int shift) { return min((x >> shift) + (y >> shift) & 0xffff, z >> shift & 0xffff) << shift; };
  return half(0) | half(16);
}

// A few values in registers, with the arithmetic that presums and postsums need.
#pragma once

#include <cutlass/array.h>
#include <cutlass/numeric_conversion.h>
#include <cutlass/numeric_types.h>

#define SUBCUBER_DEVICE __device__ __forceinline__
#define SUBCUBER_INLINE __attribute__((always_inline))  // for a lambda
#define SUBCUBER_UNROLL _Pragma("unroll")
#define SUBCUBER_NO_UNROLL _Pragma("unroll 1")

namespace subcuber {

template <bool kCondition, class Then, class Else>
using Either = typename cutlass::platform::conditional<kCondition, Then, Else>::type;

template <class T, class U> constexpr bool kIsSame = cutlass::platform::is_same<T, U>::value;

template <int... I> struct Indices {};
template <int N, int... I> struct UpTo : UpTo<N - 1, N - 1, I...> {};
template <int... I> struct UpTo<0, I...> : Indices<I...> {};

// The arithmetic has no loops: a job has hundreds of sums, and unrolling a loop for each takes NVRTC seconds.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
  T at[N];

  SUBCUBER_DEVICE T& operator[](int i) { return at[i]; }
  SUBCUBER_DEVICE const T& operator[](int i) const { return at[i]; }

  SUBCUBER_DEVICE friend Vector operator+(const Vector& x, const Vector& y) { return x.plus(y, UpTo<N>()); }
  SUBCUBER_DEVICE friend Vector operator-(const Vector& x) { return x.negated(UpTo<N>()); }
  SUBCUBER_DEVICE friend Vector operator-(const Vector& x, const Vector& y) { return x + -y; }
  SUBCUBER_DEVICE friend Vector operator*(T factor, const Vector& x) { return x.times(factor, UpTo<N>()); }

  template <int... I> SUBCUBER_DEVICE Vector plus(const Vector& y, Indices<I...>) const { return {{T(at[I] + y.at[I])...}}; }
  template <int... I> SUBCUBER_DEVICE Vector negated(Indices<I...>) const { return {{T(-at[I])...}}; }
  template <int... I> SUBCUBER_DEVICE Vector times(T factor, Indices<I...>) const { return {{T(at[I] * factor)...}}; }
};

template <class To, class From>
SUBCUBER_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// Rounds to nearest.
template <class To, class From, int N>
SUBCUBER_DEVICE Vector<To, N> convert(const Vector<From, N>& from) {
  if constexpr (kIsSame<To, From>) {
    return from;
  } else {
    using Converter = cutlass::NumericArrayConverter<To, From, N>;
    return bit_cast<Vector<To, N>>(Converter()(bit_cast<cutlass::Array<From, N>>(from)));
  }
}

// The type that the load and store intrinsics take for this many bytes.
template <int kBytes> struct BitsOf;
template <> struct BitsOf<2> { using Type = unsigned short; };
template <> struct BitsOf<4> { using Type = unsigned; };
template <> struct BitsOf<8> { using Type = uint2; };
template <> struct BitsOf<16> { using Type = uint4; };
template <class T> using Bits = typename BitsOf<sizeof(T)>::Type;

// These two use only integer instructions.
template <class T>
SUBCUBER_DEVICE bool has_same_bits(T x, T y) {
  using Whole = Either<sizeof(T) == 8, long long, int>;
  return bit_cast<Whole>(x) == bit_cast<Whole>(y);
}

template <class T>
SUBCUBER_DEVICE T with_sign_flipped_by(T sign, T x) {
  using Words = Vector<unsigned, sizeof(T) / 4>;
  Words words = bit_cast<Words>(x);
  words[sizeof(T) / 4 - 1] ^= bit_cast<Words>(sign)[sizeof(T) / 4 - 1] & 0x80000000;
  return bit_cast<T>(words);
}

// Stops the compiler from running both sides of an `if`, and then selecting each value.
SUBCUBER_DEVICE void stay_a_branch() { asm volatile(""); }

// Hides a value's origin, so that the compiler does not keep all that depends on it in registers across a loop.
template <class Whole>
SUBCUBER_DEVICE auto opaque(Whole whole) {
  Either<sizeof(Whole) == 8, long long, int> value = whole;
  if constexpr (sizeof(Whole) == 8) asm volatile("" : "+l"(value));
  else asm volatile("" : "+r"(value));
  return value;
}

// For a branch that never runs. A vector store makes ptxas keep each four floats in consecutive registers, which fixes
// the banks of an FFMA loop's accumulators.
template <int N, class Floats>
SUBCUBER_DEVICE void pin_banks(const Floats& c, unsigned address) {
  SUBCUBER_UNROLL for (int i = 0; i < N; i += 4) {
    asm volatile("st.shared.v4.f32 [%0], {%1,%2,%3,%4};" ::"r"(address + 4 * i), "f"(c[i]), "f"(c[i + 1]),
                 "f"(c[i + 2]), "f"(c[i + 3]));
  }
}

}  // namespace subcuber

// Arithmetic modulo a number up to 256.
#pragma once

#include <subcuber/core/complex.cuh>

namespace subcuber::residues {

// An integer of up to 120 bits, as an exact sum of doubles with 40 bits each. The largest comes first.
struct Limbs {
  double at[3];
};

// A weight of an integer product, and its share of the moduli's product in fixed point.
struct WholeWeight {
  unsigned long long value;
  unsigned fraction;
};

struct Modulus {
  unsigned p;
  float minus_p, reciprocal;    // 1 / p, rounded up
  unsigned both, minus_both;    // p and -p, in each half of a word
  unsigned byte_weights[2][2];  // 256^j modulo p, for the bytes of a 64-bit number; and the same for an imaginary part
  unsigned unbias[2];           // what takes away the offsets of 2^31 or 2^63 that make the parts positive
  Limbs weight;                 // 1 modulo p and 0 modulo the other moduli

  Modulus() = default;  // for the host's copy of a table of them, which nvcc gives no values
  // `root` stands for the imaginary unit, and is 0 in a real product.
  constexpr Modulus(unsigned modulus, unsigned root, double high = 0, double middle = 0, double low = 0)
      : p(modulus),
        minus_p(-float(p)),
        reciprocal(float((1 + 0x1p-24) / p)),
        both(p * 0x10001),
        minus_both((0x10000 - p) * 0x10001),
        byte_weights{},
        unbias{unsigned(p - (1ull << 31) % p) * (1 + root), unsigned(p - (1ull << 63) % p) * (1 + root)},
        weight{high, middle, low} {
    for (unsigned j = 0, power = 1; j < 8; ++j, power = power * 256 % p) {
      byte_weights[0][j / 4] |= power << j % 4 * 8, byte_weights[1][j / 4] |= power * root % p << j % 4 * 8;
    }
  }

  // Each half of the word goes from [0, 2p) to [0, p). On Hopper that is one instruction.
  SUBCUBER_DEVICE unsigned settle(unsigned pair) const { return __viaddmin_u16x2(pair, minus_both, pair); }

  // The residues of two numbers under 2^22, in the halves of a word. Their bits are subnormal floats, so truncating gives
  // the exact quotient, at a third of the cost of integer multiplications.
  SUBCUBER_DEVICE unsigned reduce(unsigned x, unsigned y) const {
    const auto residue = [&](float own) { return __fmaf_ieee_rz(__fmaf_ieee_rz(own, reciprocal, 0), minus_p, own); };
    return __byte_perm(__float_as_uint(residue(__uint_as_float(x))), __float_as_uint(residue(__uint_as_float(y))), 0x5410);
  }

  // These give a number under 2^21 with the same residue: the sum of the bytes, each times the residue of its power of 256.
  SUBCUBER_DEVICE unsigned fold(unsigned x) const { return __dp4a(x, byte_weights[0][0], 0u); }
  template <class Whole>
  SUBCUBER_DEVICE unsigned fold(Whole x) const { return plus_bytes(unbias[sizeof(Whole) / 8], x, 0); }
  template <class Whole>
  SUBCUBER_DEVICE unsigned fold(Complex<Whole> x) const { return plus_bytes(fold(x.real), x.imag, 1); }

 private:
  SUBCUBER_DEVICE unsigned plus_bytes(unsigned sum, int x, int part) const {
    return __dp4a(unsigned(x) ^ 0x80000000, byte_weights[part][0], sum);
  }
  SUBCUBER_DEVICE unsigned plus_bytes(unsigned sum, long long x, int part) const {
    return __dp4a(unsigned(x), byte_weights[part][0], __dp4a(unsigned(x >> 32) ^ 0x80000000, byte_weights[part][1], sum));
  }
};

// One of the Plan's coefficients, by its number. Number 0 is 1.
struct Coefficient {
  int number;
};

struct Plane {
  const Modulus& modulus;
  const unsigned* coefficients;

  SUBCUBER_DEVICE unsigned operator[](Coefficient coefficient) const { return coefficients[coefficient.number]; }
};

// Four residues, two to a word, with the operators that a job's sums are written in.
struct Four {
  unsigned pairs[2];
  const Modulus* modulus;
  const unsigned* coefficients;
  // The compiler does not see that packing undoes unpacking, so the bytes that these came from are kept.
  bool is_unpacked = false;
  unsigned packed = 0;

  SUBCUBER_DEVICE static Four from_bytes(unsigned bytes, const Plane& plane) {
    return {{__byte_perm(bytes, 0, 0x4140), __byte_perm(bytes, 0, 0x4342)},
            &plane.modulus,
            plane.coefficients,
            true,
            bytes};
  }

  template <class Whole>
  SUBCUBER_DEVICE static Four of(const Whole (&x)[4], const Plane& plane) {
    const Modulus& m = plane.modulus;
    return {{m.reduce(m.fold(x[0]), m.fold(x[1])), m.reduce(m.fold(x[2]), m.fold(x[3]))}, &m, plane.coefficients};
  }

  SUBCUBER_DEVICE unsigned operator[](int i) const { return i % 2 ? pairs[i / 2] >> 16 : pairs[i / 2] & 0xffff; }
  SUBCUBER_DEVICE unsigned bytes() const { return is_unpacked ? packed : __byte_perm(pairs[0], pairs[1], 0x6420); }

  // Signed residues go from -128 to 127: those from 128 up lose p.
  SUBCUBER_DEVICE unsigned signed_bytes() const {
    return map([&](int i) { return pairs[i] + (pairs[i] >> 7 & 0x10001) * (256 - modulus->p); }).bytes();
  }

  SUBCUBER_DEVICE Four operator+(const Four& y) const {
    return map([&](int i) { return modulus->settle(pairs[i] + y.pairs[i]); });
  }
  SUBCUBER_DEVICE Four operator-(const Four& y) const {
    return map([&](int i) { return modulus->settle(pairs[i] + modulus->both - y.pairs[i]); });
  }
  SUBCUBER_DEVICE Four operator-() const {
    return map([&](int i) { return modulus->settle(modulus->both - pairs[i]); });
  }
  SUBCUBER_DEVICE friend Four operator*(Coefficient coefficient, const Four& x) {
    const unsigned factor = x.coefficients[coefficient.number];
    return x.map([&](int i) { return x.modulus->reduce(x[2 * i] * factor, x[2 * i + 1] * factor); });
  }

 private:
  template <class Pair>
  SUBCUBER_DEVICE Four map(Pair pair) const {
    return {{pair(0), pair(1)}, modulus, coefficients};
  }
};

// A body spells a negative first term as -c * x.
struct NegatedCoefficient {
  Coefficient coefficient;
  SUBCUBER_DEVICE Four operator*(const Four& x) const { return -(coefficient * x); }
};
SUBCUBER_DEVICE NegatedCoefficient operator-(Coefficient coefficient) { return {coefficient}; }

}  // namespace subcuber::residues

// From an element's residues back to a number, by the Chinese remainder theorem. residues/moduli.py has the constants.
#pragma once

#include <subcuber/core/lines.cuh>
#include <subcuber/residues/modular.cuh>

namespace subcuber::residues {

// Sums the residues times their weights, limb by limb, and takes away the nearest multiple of the moduli's product.
// All of that is exact. So zeros stay exact, and every schedule gives the same bits.
// Part 0 of a complex number is in the sum of each pair of planes, and part 1 in their difference.
template <class Plan, class Residue>
SUBCUBER_DEVICE double part_of(Residue residue, int part) {
  constexpr int kParts = kPartsOf<typename Plan::Acc>;
  double sums[Plan::kLimbs] = {};
  SUBCUBER_UNROLL for (int plane = 0; plane < Plan::kPlanes; plane += kParts) {
    double own;
    if constexpr (kParts == 1) own = residue(plane);
    else own = part ? residue(plane) - residue(plane + 1) : residue(plane) + residue(plane + 1);
    SUBCUBER_UNROLL for (int j = 0; j < Plan::kLimbs; ++j) {
      sums[j] = fma(own, Plan::plane(plane + part).modulus.weight.at[j], sums[j]);
    }
  }
  constexpr Limbs kProduct = Plan::product_of_moduli();
  constexpr double kRounder = 0x1.8p52;  // a sum with it has no fraction
  const double wraps = fma(sums[0], 1 / kProduct.at[0], kRounder) - kRounder;
  SUBCUBER_UNROLL for (int j = 0; j < Plan::kLimbs; ++j) sums[j] = fma(-wraps, kProduct.at[j], sums[j]);
  if constexpr (Plan::kLimbs == 2) {
    return sums[0] + sums[1];
  } else {
    // The last limb first gives its high bits to the one before, or a result that a double holds could be rounded.
    const double carry = sums[2] + Plan::kCarryRounder - Plan::kCarryRounder;
    return sums[0] + (sums[1] + carry) + (sums[2] - carry);
  }
}

// The same sum, taken only modulo the product's modulus or the type's range. The weights' shares of the moduli's product
// tell how many times to take that away.
template <class Plan, class Residue>
SUBCUBER_DEVICE typename Plan::Acc whole_of(Residue residue) {
  if constexpr (Plan::kPlanes == 1) return residue(0);
  using Sum = Either<sizeof(typename Plan::Acc) == 4 && !Plan::kModulus, unsigned, unsigned long long>;
  Sum total = 0;
  unsigned fractions = 1 << (Plan::kFractionBits - 1);
  SUBCUBER_UNROLL for (int plane = 0; plane < Plan::kPlanes; ++plane) {
    const WholeWeight weight = Plan::whole_weight(plane);
    total += Sum(weight.value) * residue(plane), fractions += weight.fraction * residue(plane);
  }
  total += Sum(Plan::kMinusProduct) * (fractions >> Plan::kFractionBits);
  if constexpr (Plan::kModulus > 0) total %= Plan::kModulus;
  return total;
}

// In two halves, since the whole factor need not be a finite number.
SUBCUBER_DEVICE double times_power_of_two(double value, int exponent) {
  return value * power_of_two<double>(exponent >> 1) * power_of_two<double>(exponent - (exponent >> 1));
}

// The element whose residues are byte number `byte` of each word. Its two lines were scaled by 2^exponent together.
template <class Plan>
SUBCUBER_DEVICE typename Plan::Acc reconstruct(const unsigned (&words)[Plan::kPlanes], int byte, int exponent) {
  using Real = typename Plan::Real;
  const auto residue = [&](int plane) { return static_cast<unsigned char>(__byte_perm(words[plane], 0, 0x4440 + byte)); };
  if constexpr (kIsWhole<Real>) {
    return whole_of<Plan>(residue);
  } else {
    const auto part = [&](int which) { return Real(times_power_of_two(part_of<Plan>(residue, which), -exponent)); };
    if constexpr (kIsComplex<typename Plan::Acc>) return {part(0), part(1)};
    else return part(0);
  }
}

}  // namespace subcuber::residues

// Gives Python the device's own arithmetic, for the Plan in PLAN_HEADER.
#include "intrinsics.hpp"

#include <subcuber/guard/cosine.cuh>
#include <subcuber/guard/measure.cuh>
#include <subcuber/guard/scaling.cuh>
#include <subcuber/residues/chain.cuh>
#include <subcuber/residues/contents.cuh>
#include <subcuber/residues/reconstruct.cuh>
#include <subcuber/tf32/contents.cuh>

using namespace subcuber;

#include PLAN_HEADER

// A template, so that a Plan compiles only the parts that it has.
template <class Own>
struct Device {
  static constexpr int kParts = kPartsOf<Acc>;

  // The bytes of x, y, x + y, x - y and -x, and x's as signed bytes.
  static void sums(const long long* x, const long long* y, int plane, unsigned* results) {
    if constexpr (Own::kPlanes > 1) {
      const auto encoded = [&](const long long* parts) {
        using Part = Either<sizeof(Real) == 4, int, long long>;
        Either<kParts == 2, Complex<Part>, Part> values[4];
        std::copy_n(parts, 4 * kParts, reinterpret_cast<Part*>(values));
        return residues::Four::of(values, Own::plane(plane));
      };
      const auto a = encoded(x), b = encoded(y);
      for (unsigned each : {a.bytes(), b.bytes(), (a + b).bytes(), (a - b).bytes(), (-a).bytes(), a.signed_bytes()}) {
        *results++ = each;
      }
    }
  }

  static void decode(const unsigned (&words)[Own::kPlanes], int byte, int exponent, Acc* result) {
    if constexpr (Own::kPlanes > 1) *result = residues::reconstruct<Own>(words, byte, exponent);
  }

  static void limits(int k, double* results) {
    if constexpr (Own::kIsGuarded) {
      Params<Own> params{};
      params.matrices[kA].cols = k;
      const guard::CosineLimits<Own> limits(params);
      results[0] = limits.clear_angle(), results[1] = limits.steps(), results[2] = limits.least_sample_product();
    }
  }

  // The line's parts come four at a time.
  static void measure(const Real (*fours)[4], int count, guard::Measure* result) {
    if constexpr (Own::kIsGuarded) {
      guard::DigitSums<Real> sums;
      typename Own::Contents contents;
      for (int i = 0; i < count; ++i) {
        typename Own::Contents own;
        sums.add(fours[i]), own.add(fours[i]), contents.merge(own.word);
      }
      contents.complete(*result = sums.as_measure(4.0 * count, Own::kSquaredNorm));
    }
  }
};

extern "C" {
void sums(const long long* x, const long long* y, int plane, unsigned* to) { Device<Plan>::sums(x, y, plane, to); }
void decode(const unsigned (&words)[Plan::kPlanes], int byte, int exponent, Acc* to) {
  Device<Plan>::decode(words, byte, exponent, to);
}
void limits(int k, double* to) { Device<Plan>::limits(k, to); }
void measure(const Real (*fours)[4], int count, guard::Measure* to) { Device<Plan>::measure(fours, count, to); }
}

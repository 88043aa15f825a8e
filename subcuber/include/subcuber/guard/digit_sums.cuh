// A line's norms, as sums that do not depend on the order of their terms.
//
// They are sums of integers. Magnitudes are read as numbers in
// base 256, with digits at fixed powers of two. A line's *window* is the position of its highest digit, and each
// element counts with its digits at that position and the next. Sums over the high digit alone are kept as well: they
// are what is left when a larger element moves the window up by one.
#pragma once

#include <subcuber/guard/state.cuh>

namespace subcuber::guard {

template <class Real>
class DigitSums {
  static constexpr int kBias = kExponentBias<Real>, kWindowShift = 3 + kExponentShift<Real>;
  static constexpr unsigned kLowestWindow = sizeof(Real) == 4 ? 4 : 9;  // below it, a scale would not be finite

 public:
  static constexpr unsigned kInfinity = (2 * kBias + 1) << kExponentShift<Real>;
  unsigned top = 0;  // the high word of the largest magnitude
  unsigned long long sum = 0, squares = 0;

  template <int N>
  SUBCUBER_DEVICE void add(const Real (&values)[N]) {
    unsigned largest = 0;
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) largest = max(largest, high_word(values[i]));
    raise_to(largest);
    const Real scale = power_of_two<Real>(shift());
    unsigned own_sum = 0, own_high_sum = 0, own_high_squares = 0;
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) {
      const unsigned digits = fabs(values[i]) * scale, high = digits >> 8;
      own_sum += digits, own_high_sum += high, own_high_squares += high * high;
      squares += static_cast<unsigned long long>(digits) * digits;
    }
    sum += own_sum, high_sum_ += own_high_sum, high_squares_ += own_high_squares;
  }

  SUBCUBER_DEVICE void raise_to(unsigned new_top) {
    const unsigned before = window();
    top = max(top, new_top);
    if (const unsigned rise = window() - before) {
      sum = rise == 1 ? high_sum_ : 0, squares = rise == 1 ? high_squares_ : 0;
      high_sum_ = high_squares_ = 0;
    }
  }

  // The largest power of two that leaves the squared norm at most `target`.
  SUBCUBER_DEVICE Measure as_measure(double length, double target) const {
    if (top >= kInfinity || top >> kWindowShift < kLowestWindow) return {0, 0, top ? infinity() : -infinity()};
    const double most = squares + 2 * sum + length;  // digits were cut off, so each element may be larger by 1
    const int growth = ilogb(target / most) >> 1;
    return {shift() + growth, float(sqrt(most) * power_of_two<double>(growth) * (1 + kSlack)),
            acosf(__double2float_rd(sum / sqrt(most * length))) + float(kSlack)};
  }

 private:
  SUBCUBER_DEVICE unsigned window() const { return max(top >> kWindowShift, kLowestWindow); }
  SUBCUBER_DEVICE int shift() const { return kBias + 8 - 8 * int(window()); }  // brings the window's two digits to 2^16

  unsigned long long high_sum_ = 0, high_squares_ = 0;
};

}  // namespace subcuber::guard

// Divides the blocks of some jobs among warps. A patch is one vector for each lane, on a few neighbouring lines;
// a strip is some patches in a row, in the direction in which the source is contiguous.
#pragma once

#include <subcuber/core/matrix_access.cuh>

namespace subcuber {

constexpr int kPatchesInStrip = 8;
// Beside 16-bit products, the few warps that run jobs would not keep up if each patch waited for memory. They ask L2
// for the patch this far ahead.
constexpr int kPatchesAhead = 2;

struct Patch {
  int job, batch;
  Coord at;  // of this lane's vector, within a block
};

template <int kWidth, int kVectorBytes, bool kAlongRow>
class Strips {
 public:
  // `crosswise`: the source is contiguous across the vectors, so a patch must be wide in both directions.
  SUBCUBER_DEVICE Strips(Coord block, int jobs, int batch, bool crosswise)
      : block_(block), jobs_(jobs), batch_(batch), crosswise_(crosswise) {}

  SUBCUBER_DEVICE unsigned count() const { return jobs_ * along() * across() * batch_; }
  SUBCUBER_DEVICE bool contains(Coord at) const { return at.row < block_.row && at.col < block_.col; }

  // The distance from one patch of a strip to the next.
  SUBCUBER_DEVICE Coord step() const {
    return crosswise_ ? coord(32 / lanes_along(), 0) : coord(0, lanes_along() * kWidth);
  }

  // Consecutive strips are the jobs at one place, so that the blocks they share come from cache.
  SUBCUBER_DEVICE Patch patch(unsigned strip, int index) const {
    const unsigned lane = threadIdx.x % 32, job = take(strip, jobs_);
    const int position = take(strip, along()) * strip_length() + lane % lanes_along() * kWidth;
    const int line = take(strip, across()) * strip_lines() + lane / lanes_along();
    return {int(job), int(strip), coord(line, position) + Coord{index * step().row, index * step().col}};
  }

 private:
  SUBCUBER_DEVICE static Coord coord(int line, int position) {
    return kAlongRow ? Coord{line, position} : Coord{position, line};
  }

  // Removes the lowest digit of a mixed-radix number.
  SUBCUBER_DEVICE static unsigned take(unsigned& number, unsigned radix) {
    const unsigned digit = number % radix;
    number /= radix;
    return digit;
  }

  // They fill a cache line, or half of one where the other direction needs lanes too.
  SUBCUBER_DEVICE unsigned lanes_along() const {
    return crosswise_ ? (kVectorBytes < 16 ? 8 : 4) : (kVectorBytes < 4 ? 32 : 128 / kVectorBytes);
  }
  SUBCUBER_DEVICE unsigned strip_length() const { return lanes_along() * kWidth * (crosswise_ ? 1 : kPatchesInStrip); }
  SUBCUBER_DEVICE unsigned strip_lines() const { return 32 / lanes_along() * (crosswise_ ? kPatchesInStrip : 1); }
  SUBCUBER_DEVICE unsigned along() const { return ((kAlongRow ? block_.col : block_.row) - 1) / strip_length() + 1; }
  SUBCUBER_DEVICE unsigned across() const { return ((kAlongRow ? block_.row : block_.col) - 1) / strip_lines() + 1; }

  Coord block_;
  unsigned jobs_, batch_;
  bool crosswise_;
};

}  // namespace subcuber

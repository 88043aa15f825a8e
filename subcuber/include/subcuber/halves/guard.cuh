// The guard of halves. While a tile is multiplied it tallies what each line has lost, and it then checks each element
// before that is stored. docs/internals.md derives the check.
#pragma once

#include <subcuber/core/barriers.cuh>
#include <subcuber/halves/patch.cuh>

namespace subcuber::halves {

// One warpgroup's, in shared memory. Once they are final, `largest` is negative for a column of whole numbers.
template <class Plan>
struct ColumnTallies {
  float largest[Tiling<Plan>::kItemN], lost[Tiling<Plan>::kItemN];
  unsigned traits[Tiling<Plan>::kItemN];
  Vector<float, 4> most_lost, most_largest, most_whole;  // by warp
};

// One lane's, for its two rows: their losses, which are negative once an element was tiny, and the sums of their parts'
// magnitudes.
template <class Plan>
struct alignas(8) RowTallies {
  float lost[2], sums[2][Tiling<Plan>::kParts];
};

// The warpgroup must pass a barrier between one tile's checks and the next one's Guard.
template <class Plan>
class Guard {
  using Tiles = Tiling<Plan>;
  static constexpr int kParts = Tiles::kParts;

  using Columns = ColumnTallies<Plan>;

 public:
  SUBCUBER_DEVICE Guard(Columns& columns, RowTallies<Plan>& rows, unsigned thread)
      : columns_(columns), rows_(rows), thread_(thread) {
    if constexpr (!Plan::kChecks) return;
    rows = {};
    SUBCUBER_UNROLL for (int slab = 0; slab < Plan::kSlabs; ++slab) {
      const int j = slab * Plan::kWidth + thread % 128;
      if (owns_column()) columns_.largest[j] = columns_.lost[j] = 0, columns_.traits[j] = 0;
    }
  }

  SUBCUBER_DEVICE void tally_size(int r, float largest) { largest_[r] = fmaxf(largest_[r], largest); }

  // Most chunks have no small element and no zero. They lose nothing, and show that no row of the warp is one-hot.
  SUBCUBER_DEVICE void tally_rows(const float (&x)[2][16], const unsigned (&high)[4][4], const float (&downs)[2], int k) {
    unsigned least = high[0][0];
    SUBCUBER_UNROLL for (int e = 1; e < 16; ++e) {
      asm("{ .reg .b32 x, y; abs.f16x2 x, %0; abs.f16x2 y, %1; min.f16x2 %0, x, y; }" : "+r"(least) : "r"(high[e / 4][e % 4]));
    }
    constexpr unsigned kSmall = 0x3400;  // 1/4
    if (!__any_sync(~0u, min(least >> 16, least & 0xffff) <= kSmall)) {
      is_dense_ = true;
      return;
    }
    SUBCUBER_UNROLL for (int r = 0; r < 2; ++r) {
      float lost = 0, sums[kParts] = {};
      SUBCUBER_UNROLL for (int i = 0; i < 16; ++i) {
        add_loss(lost, x[r][i], downs[r]), sums[i % kParts] += fabsf(x[r][i]);
      }
      SUBCUBER_UNROLL for (int part = 0; part < kParts; ++part) rows_.sums[r][part] += sums[part];
      if (!__any_sync(~0u, lost > 0)) continue;
      const float limit = downs[r] * tiny_share(k);
      bool has_tiny = signbit(rows_.lost[r]);
      SUBCUBER_UNROLL for (int i = 0; i < 16; ++i) has_tiny |= is_tiny(x[r][i], limit);
      lost += fabsf(rows_.lost[r]);
      rows_.lost[r] = has_tiny ? -lost : lost;
    }
  }

  SUBCUBER_DEVICE void tally_columns(int slab, const char* scales) {
    if (!owns_column()) return;
    // An unaligned operand's loop has no registers to keep these addresses in.
    constexpr bool kIsUnaligned = Kind<Plan, Plan::kStreamedSource>::kLayout == kStrided;
    const int own = kIsUnaligned ? opaque(thread_) % 128 : thread_ % 128, j = slab * Plan::kWidth + own;
    const unsigned *words = reinterpret_cast<const unsigned*>(scales) + own, facts = words[Plan::kWidth];
    columns_.largest[j] = fmaxf(columns_.largest[j], __uint_as_float(words[0] & ~kSharedExponent));
    columns_.lost[j] += __uint_as_float(facts & ~kAllTraits);
    columns_.traits[j] = joined_traits(columns_.traits[j], facts);
  }

  // Of the lines that this thread tallies.
  SUBCUBER_DEVICE bool has_losses() const {
    return (rows_.lost[0] != 0) | (rows_.lost[1] != 0) | (owns_column() && columns_.lost[thread_ % 128] != 0);
  }

  // Whether the losses so far would fail the lane's patch of the first square. It must stand between two barriers.
  SUBCUBER_DEVICE bool loses_too_much(const Params<Plan>& params, Patch<Plan> patch) const {
    const auto largest = *reinterpret_cast<const Vector<float, 4>*>(columns_.largest + thread_ % 4 * 4);
    const auto lost = *reinterpret_cast<const Vector<float, 4>*>(columns_.lost + thread_ % 4 * 4);
    const auto traits = *reinterpret_cast<const Vector<unsigned, 4>*>(columns_.traits + thread_ % 4 * 4);
    const float weight = weight_of_losses(params.matrices[kA].cols);
    bool fails = false;
    SUBCUBER_UNROLL for (int r = 0; r < 2; ++r) {
      const float of_row = quad_sum(fabsf(rows_.lost[r])) * 0x1p15f;
      const bool has_tiny = quad_max(-rows_.lost[r]) > 0;
      SUBCUBER_UNROLL for (int j = 0; j < 4; ++j) {
        const auto parts = bit_cast<Vector<float, kParts>>(patch.at(r, j));
        const float size = fmaxf(fabsf(parts[0]), fabsf(parts[kParts - 1]));
        const bool is_sure_zero = (size == 0) & !has_tiny & !(traits[j] & kHasTiny);
        fails |= (size < weight * fmaf(of_row, largest[j], largest_[r] * lost[j])) & !is_sure_zero;
      }
    }
    return fails;
  }

  // Turns each loss into the |C| that it needs, for each unit of the partner's largest element. A one-hot line must
  // copy exactly, so it needs more than any of its elements has.
  SUBCUBER_DEVICE void conclude(const Params<Plan>& params) {
    const int k = params.matrices[kA].cols;
    const float weight = weight_of_losses(k);
    floor_ = k < Plan::kShortestK ? guard::infinity() : 0;
    // A chunk's sums reach 2^21 times a column's size before the row's scale applies.
    reach_ = fmaxf(fmaxf(largest_[0], largest_[1]) * (float(k) * kParts), 0x1p21f);
    SUBCUBER_UNROLL for (int r = 0; r < 2; ++r) {
      const float real = quad_sum(rows_.sums[r][0]), imag = kParts == 2 ? quad_sum(rows_.sums[r][kParts - 1]) : 0;
      const float lost = quad_sum(fabsf(rows_.lost[r]));
      tiny_[r] = quad_max(-rows_.lost[r]) > 0 ? kHasTiny : 0;
      lost_[r] = !is_dense_ && real + imag <= largest_[r] ? 4 * largest_[r] : weight * lost;
      // The parts of a column that meet a non-zero part of this row, in the element's real part and in its imaginary one.
      const bool has_real = is_dense_ || real > 0, has_imag = is_dense_ || imag > 0;
      meets_[r][0] = has_real * kHasReal | has_imag * kHasImag, meets_[r][1] = has_real * kHasImag | has_imag * kHasReal;
    }
    float most_lost = 0, most_largest = 0, most_whole = 0;
    SUBCUBER_UNROLL for (int slab = 0; slab < Plan::kSlabs; ++slab) {
      if (!owns_column()) continue;
      const int j = slab * Plan::kWidth + thread_ % 128;
      const unsigned traits = columns_.traits[j];
      const float largest = columns_.largest[j] * 0x1p15f;
      const float lost = traits & kHasSeveral ? weight * columns_.lost[j] : 4 * largest;
      const float marked = traits & kHasFraction ? largest : -largest;
      columns_.lost[j] = lost, columns_.largest[j] = marked;
      most_lost = fmaxf(most_lost, lost), most_largest = fmaxf(most_largest, largest), most_whole = fmaxf(most_whole, -marked);
    }
    const auto over_warp = [](float x) { return __int_as_float(__reduce_max_sync(~0u, __float_as_int(x))); };
    const int warp = thread_ / 32 % 4;
    most_lost = over_warp(most_lost), most_largest = over_warp(most_largest), most_whole = over_warp(most_whole);
    if (thread_ % 32 == 0) {
      columns_.most_lost[warp] = most_lost, columns_.most_largest[warp] = most_largest, columns_.most_whole[warp] = most_whole;
    }
    sync_warpgroup(thread_);
  }

  // A quick check against the worst of the tile's columns. `least` has each row's least magnitude in this lane.
  SUBCUBER_DEVICE bool all_pass(const float (&least)[2]) const {
    const float largest = most_of(columns_.most_largest), lost = most_of(columns_.most_lost);
    const float floor = floor_with(most_of(columns_.most_whole));
    return stays_finite(largest) & least[0] >= needed(0, largest, lost, floor) & least[1] >= needed(1, largest, lost, floor);
  }

  // A NaN passes: with all sums finite, it came from a NaN in the element's own row or column. So does
  // a zero, such as a product of triangles has, where neither line has a tiny element.
  SUBCUBER_DEVICE bool passes(Patch<Plan> patch, int square) const {
    const int first = square * kSquare + thread_ % 4 * 4;
    const auto marked = *reinterpret_cast<const Vector<float, 4>*>(columns_.largest + first);
    const auto lost = *reinterpret_cast<const Vector<float, 4>*>(columns_.lost + first);
    const auto traits = *reinterpret_cast<const Vector<unsigned, 4>*>(columns_.traits + first);
    const Vector<float, 4> largest{fabsf(marked[0]), fabsf(marked[1]), fabsf(marked[2]), fabsf(marked[3])};
    const float floor = floor_with(most_of(-marked));
    bool fails = !stays_finite(most_of(largest));
    SUBCUBER_UNROLL for (int e = 0; e < 8 * kParts; ++e) {
      const int r = e / 4 % 2, j = e % 4, part = e / 8;
      const float size = fabsf(bit_cast<Vector<float, kParts>>(patch.at(r, j))[part]);
      const bool is_sure_zero = (size == 0) & (floor == 0) & !((traits[j] | tiny_[r]) & kHasTiny);
      const bool has_terms = kParts == 1 || traits[j] & meets_[r][part];
      fails |= (size < needed(r, largest[j], lost[j], floor)) & has_terms & !is_sure_zero;
    }
    return !fails;
  }

 private:
  SUBCUBER_DEVICE static float weight_of_losses(int k) { return __fdividef(0x1p24f, fminf(k / 8.f, 64)); }

  SUBCUBER_DEVICE static float most_of(Vector<float, 4> x) { return fmaxf(fmaxf(x[0], x[1]), fmaxf(x[2], x[3])); }

  SUBCUBER_DEVICE float needed(int r, float largest, float lost, float floor) const {
    return fmaf(lost_[r], largest, fmaf(largest_[r], lost, floor));
  }

  // Whole numbers are exact unless both factors have a low half, or one is over 2^28. Where that may be, only a result
  // of over 2^23 passes. `whole` is the size of the largest column of whole numbers.
  SUBCUBER_DEVICE float floor_with(float whole) const {
    const float rows = fmaxf(largest_[0], largest_[1]);
    return fminf(rows, whole) >= (fmaxf(rows, whole) > 0x1p28f ? 1 : 2049) ? floor_ + 0x1.04p23f : floor_;
  }

  SUBCUBER_DEVICE bool stays_finite(float largest) const { return reach_ * largest < 0x1p127f; }

  SUBCUBER_DEVICE bool owns_column() const { return Plan::kWidth == 128 || thread_ % 128 < Plan::kWidth; }

  Columns& columns_;
  RowTallies<Plan>& rows_;
  const unsigned thread_;
  float largest_[2] = {}, lost_[2], floor_, reach_;  // of the lane's two rows
  unsigned meets_[2][2], tiny_[2];
  bool is_dense_ = false;
};

}  // namespace subcuber::halves

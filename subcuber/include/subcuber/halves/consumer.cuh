// What a lane does for one tile, apart from the tensor cores' instructions.
//
// The tensor cores truncate as they add. So each chunk's products start from zero, with the small ones first, and are
// added to the totals outside, as Ootomo and Yokota (2022) do. That addition also undoes both scales.
#pragma once

#include <subcuber/halves/chunk.cuh>
#include <subcuber/halves/guard.cuh>
#include <subcuber/halves/writer.cuh>

namespace subcuber::halves {

template <class Plan>
class Consumer {
  using Tiles = Tiling<Plan>;
  using Own = Patch<Plan>;
  static constexpr int kParts = Tiles::kParts, kSquares = Tiles::kItemN / kSquare;

 public:
  unsigned high[4][4], low[4][4];  // MMA's fragments of the rows, for each 16 of k

  SUBCUBER_DEVICE Consumer(ColumnTallies<Plan> (&columns)[2], RowTallies<Plan>& rows, unsigned thread)
      : guard_(columns[thread / 128], rows, thread), thread_(thread) {}

  SUBCUBER_DEVICE void split_rows(const Params<Plan>& params, const char* stage) {
    float x[2][16];
    load_rows(params, stage, x);
    SUBCUBER_UNROLL for (int r = 0; r < 2; ++r) {
      float sizes[2] = {};
      SUBCUBER_UNROLL for (int i = 0; i < 16; ++i) sizes[i % 2] = fmaxf(sizes[i % 2], fabsf(x[r][i]));
      const float largest = quad_max(fmaxf(sizes[0], sizes[1]));
      const Scale scale(largest);
      const float up_odd = kParts == 2 && conjugates<Plan::kStreamed>(params) ? -scale.up : scale.up;
      down_[r] = scale.down;
      guard_.tally_size(r, largest);
      SUBCUBER_UNROLL for (int i = 0; i < 8; ++i) {
        split(x[r][2 * i] * scale.up, x[r][2 * i + 1] * up_odd, high[i / 2][i % 2 * 2 + r], low[i / 2][i % 2 * 2 + r]);
      }
    }
    if constexpr (Plan::kChecks) guard_.tally_rows(x, high, down_, params.matrices[kA].cols);
  }

  // Multiplies complex rows by -i. The same slab then gives the imaginary parts.
  SUBCUBER_DEVICE void rotate_rows() {
    const auto rotate = [](unsigned& pair) { pair = __byte_perm(pair, 0, 0x1032) ^ 0x80000000; };
    SUBCUBER_UNROLL for (int e = 0; e < 16; ++e) rotate(high[e / 4][e % 4]), rotate(low[e / 4][e % 4]);
  }

  SUBCUBER_DEVICE void tally_columns(int slab, const char* scales) {
    if constexpr (Plan::kChecks) guard_.tally_columns(slab, scales);
  }

  // The scale at which all lines of a slab's chunk were split, or 0 if each has its own.
  SUBCUBER_DEVICE static float shared_scale(const char* scales) {
    return __uint_as_float((*reinterpret_cast<const unsigned*>(scales) & kSharedExponent) << 23);
  }

  // Adds the sums of some squares of the tile, from number `first` on.
  template <int kCount>
  SUBCUBER_DEVICE void add(int first, int part, const float (&sums)[kCount], const char* scales, float shared) {
    const auto add_square = [&](int i, float rows_factor, Vector<float, 4> columns) {
      SUBCUBER_UNROLL for (int e = 0; e < 8; ++e) {
        const int r = e / 2 % 2, j = e / 4 * 2 + e % 2;
        float& total = part_of(patches_[first + i].at(r, j), part);
        total = fmaf(sums[8 * i + e] * columns[j], down_[r] * rows_factor, total);
      }
    };
    if (shared) {
      stay_a_branch();
      SUBCUBER_UNROLL for (int i = 0; i < kCount / 8; ++i) add_square(i, shared, {1, 1, 1, 1});
    } else {
      const auto* own = reinterpret_cast<const Vector<float, 4>*>(scales) + first * 4 % (Plan::kWidth / 4) + thread_ % 4;
      SUBCUBER_UNROLL for (int i = 0; i < kCount / 8; ++i) add_square(i, 1, own[4 * i]);
    }
  }

  // Whether nearly all of a sample of the warpgroup's patches would fail if k ended here.
  SUBCUBER_DEVICE bool seems_to_fail(const Params<Plan>& params) const {
    if (count_in_warpgroup(guard_.has_losses(), thread_) < 32) return false;
    return count_in_warpgroup(guard_.loses_too_much(params, patches_[0]), thread_) > 112;
  }

  // A patch that fails is not stored, so beta still finds the caller's value when it is repaired. Returns whether
  // most of the warp's have.
  SUBCUBER_DEVICE bool finish(const Params<Plan>& params, const Item& item, char* staging) {
    unsigned failed = 0;
    if constexpr (Plan::kChecks) record_failures(params, item, failed = check(params), thread_);
    Writer<Plan>(patches_, thread_).write(params, item, failed, staging);
    return __reduce_add_sync(~0u, __popc(failed)) > 16 * kSquares;
  }

 private:
  SUBCUBER_DEVICE static float& part_of(float& x, int) { return x; }
  SUBCUBER_DEVICE static float& part_of(Complex<float>& x, int part) { return part ? x.imag : x.real; }

  // A lane has two neighbouring rows, and of each 8 real numbers along k the pair that MMA expects of it.
  SUBCUBER_DEVICE void load_rows(const Params<Plan>& params, const char* stage, float (&x)[2][16]) const {
    const unsigned thread = opaque(thread_), row = thread / 4 * 2, t = thread % 4;
    if (StreamedLines<Plan>(params, 0).run_along_k()) {
      SUBCUBER_UNROLL for (int i = 0; i < 8; ++i) {
        StreamedChunk<Plan>::template load<true>(stage, row, t, i, x[0] + 2 * i, x[1] + 2 * i);
      }
    } else {
      SUBCUBER_UNROLL for (int i = 0; i < 8; ++i) {
        StreamedChunk<Plan>::template load<false>(stage, row, t, i, x[0] + 2 * i, x[1] + 2 * i);
      }
    }
  }

  // Returns a bit for each of the lane's patches that fails.
  SUBCUBER_DEVICE unsigned check(const Params<Plan>& params) {
    guard_.conclude(params);
    float least[2] = {guard::infinity(), guard::infinity()};
    SUBCUBER_UNROLL for (int e = 0; e < 8 * kSquares * kParts; ++e) {
      least[e % 2] = fminf(least[e % 2], fabsf(part_of(patches_[e / 8 / kParts].at(e % 2, e / 2 % 4), e / 8 % kParts)));
    }
    unsigned failed = 0;
    if (__all_sync(~0u, guard_.all_pass(least))) return failed;
    SUBCUBER_NO_UNROLL for (int square = 0; square < kSquares; ++square) {
      failed |= !guard_.passes(patch_at(patches_, square), square) << square;
    }
    return failed;
  }

  Guard<Plan> guard_;
  const unsigned thread_;
  Own patches_[kSquares] = {};
  float down_[2];
};

}  // namespace subcuber::halves

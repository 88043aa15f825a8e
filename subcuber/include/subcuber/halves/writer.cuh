// Stores the patches that a lane holds of a tile.
#pragma once

#include <subcuber/halves/patch.cuh>

namespace subcuber::halves {

constexpr int kStagedBytes = 32 * 20 * 4;  // of shared memory for each warp: two squares of C, with padded rows

template <class Plan>
class Writer {
  using Tiles = Tiling<Plan>;
  using Acc = typename Plan::Acc;
  using Own = Patch<Plan>;
  static constexpr int kParts = Tiles::kParts, kSquares = Tiles::kItemN / kSquare;

 public:
  SUBCUBER_DEVICE Writer(Own (&patches)[kSquares], unsigned thread) : patches_(patches), thread_(thread) {}

  // It leaves out the patches that have a bit in `failed`.
  SUBCUBER_DEVICE void write(const Params<Plan>& params, const Item& item, unsigned failed, char* staging) {
    const Location& block = Plan::tables().ops[item.ops.first + 1].target;
    const Coord first = item.origin + Coord{int(thread_ / 32 * kSquare), 0};
    const Coord origin = block_origin<kC>(params, block) + Own::origin(first, thread_ % 32);
    if constexpr (Plan::kResults == kC && Plan::kIsGram) {
      store_in_turn(params, item.batch, origin, failed);
    } else {
      if constexpr (Plan::kResults == kC) apply_scalars(params, item.batch, origin);
      store(Cursor<Plan, Plan::kResults>(params.matrices[Plan::kResults], item.batch, origin), failed, staging);
    }
  }

 private:
  template <class Visit>
  SUBCUBER_DEVICE void for_each_stretch(Visit visit) {
    SUBCUBER_UNROLL for (int square = 0; square < kSquares; ++square) {
      SUBCUBER_UNROLL for (int i = 0; i < Own::kStretches; ++i) {
        visit(square, Tiles::in_c({0, square * kSquare}) + Own::place(i), patches_[square].stretches[i]);
      }
    }
  }

  // All addends are loaded before anything is stored, so that the loads do not wait for each other.
  SUBCUBER_DEVICE void apply_scalars(const Params<Plan>& params, int batch, Coord origin) {
    if (has_factor(params)) {
      const Acc alpha = scalar_as<Acc>(params.alpha);
      for_each_stretch([&](int, Coord, auto& values) { values = alpha * values; });
    }
    if (has_addend(params)) {
      const Acc beta = scalar_as<Acc>(params.beta);
      const Cursor<Plan, kC> addends(params.addend, batch, origin);
      for_each_stretch([&](int, Coord at, auto& values) {
        values = values + beta * (addends + at).template load<Own::kLength>();
      });
    }
  }

  SUBCUBER_DEVICE void store(Cursor<Plan, Plan::kResults> own, unsigned failed, char* staging) {
    if constexpr (Kind<Plan, Plan::kResults>::kLayout == kStrided && kParts == 1) {
      const Coord back = Own::origin({0, 0}, thread_ % 32);
      float* staged = reinterpret_cast<float*>(staging + thread_ / 32 * kStagedBytes);
      if (!__any_sync(~0u, failed)) return store_staged(own + Coord{-back.row, -back.col}, staged);
    } else {
      const Coord last = Tiles::in_c({0, Tiles::kItemN - kSquare}) + Own::place(Own::kStretches - 1);
      if (__all_sync(~0u, !failed && (own + last).is_inside(Own::kLength - 1))) {
        return for_each_stretch([&](int, Coord at, auto& values) {
          (own + at).template put<Own::kLength, true>(values);
        });
      }
    }
    for_each_stretch([&](int square, Coord at, auto& values) {
      if (!(failed >> square & 1)) (own + at).put(values);
    });
  }

  // Where C takes no vectors, a warp's lanes first trade elements, so that each store covers neighbours.
  SUBCUBER_DEVICE void store_staged(Cursor<Plan, kC> corner, float* staged) {
    constexpr int kLength = Tiles::kIsTransposed ? kSquare : 2 * kSquare, kPitch = kLength + 4;
    const int lane = thread_ % 32;
    const Coord own{lane / kLength, lane % kLength};
    SUBCUBER_UNROLL for (int first = 0; first < kSquares; first += 2) {
      SUBCUBER_UNROLL for (int i = 0; i < 2 * Own::kStretches; ++i) {
        const Coord at = Own::origin({0, i / Own::kStretches * kSquare}, lane) + Own::place(i % Own::kStretches);
        const auto& values = patches_[first + i / Own::kStretches].stretches[i % Own::kStretches];
        *reinterpret_cast<typename Own::Stretch*>(staged + at.row * kPitch + at.col) = values;
      }
      __syncwarp();
      _Pragma("unroll 4") for (int row = own.row; row < own.row + 2 * kSquare * kSquare / kLength; row += 32 / kLength) {
        const Vector<float, 1> value{staged[row * kPitch + own.col]};
        (corner + Tiles::in_c({0, first * kSquare}) + Coord{row, own.col}).put(value);
      }
      __syncwarp();
    }
  }

  // A Gram matrix's stores have too many cases to be unrolled.
  SUBCUBER_DEVICE void store_in_turn(const Params<Plan>& params, int batch, Coord origin, unsigned failed) {
    SUBCUBER_NO_UNROLL for (int square = 0; square < kSquares; ++square) {
      const Own patch = patch_at(patches_, square);
      const Coord at = origin + Tiles::in_c({0, square * kSquare});
      if (failed >> square & 1 || at.col >= at.row + kSquare) continue;
      SUBCUBER_UNROLL for (int i = 0; i < Own::kStretches; ++i) {
        store_output(params, batch, at + Own::place(i), patch.stretches[i]);
      }
    }
  }

  Own (&patches_)[kSquares];
  const unsigned thread_;
};

}  // namespace subcuber::halves

// The same as fma_product.cuh, on Hopper's f64 tensor cores. They are faster than its FMA units in f32 too, and add such
// products with far less error. A warp takes 64 lines by 32 of the other side, or 32 by 32 if they are complex.
//
// An MMA's 16 rows are 16 real lines, or the real and the imaginary parts of 8 complex ones. Likewise its 8 values of k are
// the two parts of 4.
#pragma once

#include <subcuber/core/barriers.cuh>
#include <subcuber/guard/fma_product.cuh>
#include <subcuber/guard/staged_lines.cuh>

namespace subcuber::guard {

// A CTA may hold several teams of kThreads, each with a tile and stages of its own.
template <class Acc, int kWarpRows, int kStages>
class MmaProduct {
  static constexpr int kParts = kPartsOf<Acc>, kDepth = kStageDepth / kParts, kStrip = 16 / kParts;
  // A turn is one strip of lines over 8 real numbers of k. Fragments are loaded two turns ahead, across stages too.
  static constexpr int kTurns = kStageDepth / 8 * 4, kAhead = 2;

 public:
  static constexpr int kThreads = 128 * kWarpRows, kCount = 4 * kStrip, kHeight = kCount * kWarpRows;
  static constexpr float kSpeed = 0.82f, kStridedSpeed = 0.55f;  // where Hopper's f64 fallback has 1

  SUBCUBER_DEVICE static Coord place_of(int sum) {
    const int lane = threadIdx.x % 32;
    return corner() + Coord{sum / 8 * 8 + lane / 4, sum / 2 % 4 * 8 + lane % 4 * 2 + sum % 2};
  }

  template <Place kSide, class Plan, class LineAt>
  SUBCUBER_DEVICE static void multiply(const Params<Plan>& params, int batch, LineAt line_at, int count, int first_other,
                                       Range ks, Acc (&results)[kCount]) {
    constexpr Place kOther = kSide == kA ? kB : kA;
    using Own = StagedLines<Plan, kSide, kHeight, kThreads, kIsSame<LineAt, LinesFrom>>;
    using Others = StagedLines<Plan, kOther, kOtherLines, kThreads, true>;
    constexpr unsigned kStageBytes = Own::kBytes + Others::kBytes;
    extern __shared__ __align__(1024) char shared[];
    Own own(params, batch, [&](int line) { return line_at(kIsSame<LineAt, LinesFrom> ? line : min(line, count - 1)); }, ks);
    Others others(params, batch, LinesFrom{first_other}, ks);
    Fragments<typename Plan::Real, Own, Others> fragments(conjugates<kSide>(params), conjugates<kOther>(params));

    const unsigned first = shared_address(shared) + threadIdx.x / kThreads * kStages * kStageBytes;
    const auto after = [&](unsigned stage) { return stage == first + (kStages - 1) * kStageBytes ? first : stage + kStageBytes; };
    unsigned filling = first;
    const auto copy = [&](int share) SUBCUBER_INLINE { own.copy(share, filling), others.copy(share, filling + Own::kBytes); };
    const auto await_stage = [] {
      asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
      sync_team<kThreads>(threadIdx.x);
    };

    // A warp with no lines only copies. One with a single strip of marked lines also stays in this first loop.
    const int lines = count - corner().row, stages = (max(ks.end - ks.first, 0) + kDepth - 1) / kDepth;
    const bool is_thin = !kIsSame<LineAt, LinesFrom> && lines > 0 && lines <= kStrip;
    const int multiplied = lines > 0 && !is_thin ? stages : 0;
    double sums[4][4][4] = {};  // by strip, and by 8 of the other lines
    sync_team<kThreads>(threadIdx.x);
    SUBCUBER_NO_UNROLL for (int left = stages - multiplied + kStages - 1; left; --left, filling = after(filling)) {
      SUBCUBER_UNROLL for (int share = 0; share < kCopyShares; ++share) copy(share);
      if (is_thin && left <= stages) {
        SUBCUBER_UNROLL for (int turn = 0; turn < kTurns; turn += 4) {
          fragments.load(turn, after(filling)), fragments.multiply(turn, sums[0]);
        }
      }
      await_stage();
    }
    SUBCUBER_UNROLL for (int turn = 0; turn < kAhead; ++turn) fragments.load(turn, first);
    SUBCUBER_NO_UNROLL for (int left = multiplied; left; --left, filling = after(filling)) {
      const unsigned full = after(filling), next = after(full);
      SUBCUBER_UNROLL for (int turn = 0; turn < kTurns; ++turn) {
        if (turn + kAhead == kTurns) await_stage();
        fragments.load((turn + kAhead) % kTurns, turn + kAhead < kTurns ? full : next);
        if (turn < kCopyShares) copy(turn);
        fragments.multiply(turn, sums[turn % 4]);
      }
    }
    asm volatile("cp.async.wait_all;" ::: "memory");

    SUBCUBER_UNROLL for (int e = 0; e < kCount; ++e) {
      Vector<typename Plan::Real, kParts> parts;
      SUBCUBER_UNROLL for (int part = 0; part < kParts; ++part) {
        const int half = e / 8 * kParts + part;  // of the MMAs' rows
        parts[part] = sums[half / 2][e / 2 % 4][half % 2 * 2 + e % 2];
      }
      results[e] = bit_cast<Acc>(parts);
    }
  }

 private:
  SUBCUBER_DEVICE static Coord corner() {
    return {int(threadIdx.x / 128 % kWarpRows * kCount), int(threadIdx.x / 32 % 4 * 32)};
  }

  // A lane's share of the MMAs' operands.
  template <class Real, class Own, class Others>
  class Fragments {
   public:
    SUBCUBER_DEVICE Fragments(bool conjugates_own, bool conjugates_others) {
      const unsigned line = threadIdx.x % 32 / 4, k = threadIdx.x % 4;
      own_[0] = opaque(Own::place(corner().row + line, k));
      own_[1] = kParts == 2 ? opaque(own_[0] ^ sizeof(Real)) : own_[0] + Own::place(8, 0);
      others_ = opaque(Own::kBytes + Others::place(corner().col + line, k));
      signs_[0] = k % 2 && conjugates_own == conjugates_others ? -1 : 1;
      signs_[1] = (k % 2 ? conjugates_others : conjugates_own) ? -1 : 1;
    }

    // The first strip's turn also brings the other lines.
    SUBCUBER_DEVICE void load(int turn, unsigned stage) {
      const int strip = turn % 4, k = turn / 4 * 8;
      SUBCUBER_UNROLL for (int i = 0; i < 4; ++i) {
        x_[strip][i] = load_at(stage + own_[i % 2] + Own::place(strip * kStrip, k + i / 2 * 4));
      }
      SUBCUBER_UNROLL for (int j = 0; j < 8 * !strip; ++j) {
        y_[turn / 4 % 2][j] = load_at(stage + others_ + Others::place(j / 2 * 8, k + j % 2 * 4));
      }
    }

    SUBCUBER_DEVICE void multiply(int turn, double (&sums)[4][4]) const {
      double x[4];
      SUBCUBER_UNROLL for (int i = 0; i < 4; ++i) {
        x[i] = kParts == 2 ? with_sign_flipped_by(signs_[i % 2], x_[turn % 4][i]) : x_[turn % 4][i];
      }
      SUBCUBER_UNROLL for (int j = 0; j < 4; ++j) {
        const Real* y = y_[turn / 4 % 2] + 2 * j;
        double* c = sums[j];
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                     : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
                     : "d"(x[0]), "d"(x[1]), "d"(x[2]), "d"(x[3]), "d"(double(y[0])), "d"(double(y[1])));
      }
    }

   private:
    // Volatile, so that the loads stay ahead.
    SUBCUBER_DEVICE static Real load_at(unsigned address) {
      Real value;
      if constexpr (sizeof(Real) == 8) asm volatile("ld.shared.f64 %0, [%1];" : "=d"(value) : "r"(address));
      else asm volatile("ld.shared.f32 %0, [%1];" : "=f"(value) : "r"(address));
      return value;
    }

    unsigned own_[2], others_;  // the first has the MMA's upper 8 rows, and the second its lower
    Real signs_[2], x_[4][4], y_[2][8];
  };
};

}  // namespace subcuber::guard

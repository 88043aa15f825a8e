// The same as fma_product.cuh, on Hopper's f64 tensor cores. They are faster than its FMA units in f32 too, and add such
// products with far less error. A warp takes 64 lines by 32 of the other side, or 32 by 32 if they are complex.
// Every other instruction in the main loop delays an MMA, so addresses stay in registers and fragments need few moves.
#pragma once

#include <subcuber/core/async_copy.cuh>
#include <subcuber/guard/fma_product.cuh>

namespace subcuber::guard {

// The real numbers of a line in a stage, without and with the padding that frees the warps' reads of conflicts.
constexpr int kMmaDepth = 32, kMmaPitch = kMmaDepth + 4, kMmaSteps = kMmaDepth / 8;

// Some lines of one operand. In a stage they run along k. Four threads copy a line, which takes whole sectors in any layout.
template <class Plan, Place kSide, int kLines, int kThreads>
class StagedLines {
  using Acc = typename Plan::Acc;
  static constexpr int kDepth = kMmaDepth / kPartsOf<Acc>, kPitch = kMmaPitch / kPartsOf<Acc>;
  static constexpr int kApart = kThreads / 4, kOwn = kLines / kApart;
  static constexpr bool kTakesVectors = Kind<Plan, kSide>::kLayout == (kSide == kA ? kRowMajor : kColumnMajor);
  static constexpr int kVector = kTakesVectors ? 16 / sizeof(Acc) : 1, kCopies = kDepth / (4 * kVector);

 public:
  static constexpr int kElements = kLines * kPitch;

  template <class LineAt>
  SUBCUBER_DEVICE StagedLines(const Params<Plan>& params, int batch, LineAt line_at, Range ks) {
    const Lines<Plan, kSide> lines(params, batch);
    const int k = threadIdx.x % 4 * kVector;
    step_ = 4 * kVector * lines.k_stride, left_ = ks.end - ks.first - k, place_ = opaque(threadIdx.x / 4 * kPitch + k);
    SUBCUBER_UNROLL for (int i = 0; i < kOwn; ++i) {
      from_[i] = lines.data + line_at(int(threadIdx.x / 4) + i * kApart) * lines.line_stride + (ks.first + k) * lines.k_stride;
    }
  }

  // One step's share of the next stage. The steps must come in order.
  SUBCUBER_DEVICE void copy(int step, Acc* stage) {
    SUBCUBER_UNROLL for (int j = step * kCopies / kMmaSteps; j < (step + 1) * kCopies / kMmaSteps; ++j) {
      SUBCUBER_UNROLL for (int i = 0; i < kOwn; ++i) {
        const unsigned to = shared_address(stage + place_ + i * kApart * kPitch + 4 * kVector * j);
        copy_async<kVector * sizeof(Acc)>(to, from_[i], 4 * kVector * j < left_);
        from_[i] += step_;
      }
    }
    if (step == kMmaSteps - 1) left_ -= kDepth;
  }

 private:
  const Acc* from_[kOwn];
  long long step_;
  int left_, place_;
};

// An MMA's 16 rows are 16 real lines, or the real and the imaginary parts of 8 complex ones. Likewise its 8 values of k are
// the two parts of 4.
template <class Acc, int kWarpRows, int kStages>
class MmaProduct {
  static constexpr int kParts = kPartsOf<Acc>, kDepth = kMmaDepth / kParts, kStrip = 16 / kParts;
  using Sums = double[4][4][4];  // by strip of lines, and by 8 of the others

 public:
  static constexpr int kThreads = 128 * kWarpRows, kCount = 4 * kStrip, kHeight = kCount * kWarpRows;

  SUBCUBER_DEVICE static Coord place_of(int sum) {
    const int lane = threadIdx.x % 32;
    return corner() + Coord{sum / 8 * 8 + lane / 4, sum / 2 % 4 * 8 + lane % 4 * 2 + sum % 2};
  }

  template <Place kSide, class Plan, class LineAt>
  SUBCUBER_DEVICE static void multiply(const Params<Plan>& params, int batch, LineAt line_at, int count, int first_other,
                                       Range ks, Acc (&results)[kCount]) {
    constexpr Place kOther = kSide == kA ? kB : kA;
    extern __shared__ __align__(1024) char shared[];
    const int last_other = line_count<kOther>(params) - 1;
    StagedLines<Plan, kSide, kHeight, kThreads> own(params, batch, [&](int line) { return line_at(min(line, count - 1)); }, ks);
    StagedLines<Plan, kOther, kOtherLines, kThreads> others(
        params, batch, [&](int line) { return min(first_other + line, last_other); }, ks);
    const auto stage = [&](int number) { return reinterpret_cast<Acc*>(shared) + number * (own.kElements + others.kElements); };
    const Lane lane(conjugates<kSide>(params), conjugates<kOther>(params));
    Sums sums = {};
    constexpr int kAhead = (kStages - 1) * kDepth;
    int filling = 0;
    SUBCUBER_NO_UNROLL for (unsigned next = ks.first; next < unsigned(ks.end) + kAhead; next += kDepth) {
      asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
      __syncthreads();
      const int full = filling + 1 == kStages ? 0 : filling + 1;
      const auto copy = [&](int step) SUBCUBER_INLINE {
        own.copy(step, stage(filling)), others.copy(step, stage(filling) + own.kElements);
      };
      if (next - ks.first >= kAhead && corner().row < count) {
        SUBCUBER_UNROLL for (int step = 0; step < kMmaSteps; ++step) {
          lane.add_products(reinterpret_cast<const typename Plan::Real*>(stage(full)) + 8 * step, sums);
          copy(step);
        }
      } else {
        SUBCUBER_UNROLL for (int step = 0; step < kMmaSteps; ++step) copy(step);
      }
      asm volatile("cp.async.commit_group;" ::: "memory");
      filling = full;
    }
    asm volatile("cp.async.wait_all;" ::: "memory");

    SUBCUBER_UNROLL for (int e = 0; e < kCount; ++e) {
      Vector<typename Plan::Real, kParts> parts;
      SUBCUBER_UNROLL for (int part = 0; part < kParts; ++part) {
        const int row = e / 8 * kParts + part;  // among the MMAs' halves
        parts[part] = sums[row / 2][e / 2 % 4][row % 2 * 2 + e % 2];
      }
      results[e] = bit_cast<Acc>(parts);
    }
  }

 private:
  SUBCUBER_DEVICE static Coord corner() { return {int(threadIdx.x / 128 * kCount), int(threadIdx.x / 32 % 4 * 32)}; }

  // Where a lane's fragments lie in a stage, and the signs that they take for the MMA's upper and lower 8 rows.
  class Lane {
   public:
    SUBCUBER_DEVICE Lane(bool conjugates_own, bool conjugates_others) {
      const int in_warp = threadIdx.x % 32 / 4 * kMmaPitch + threadIdx.x % 4;
      own_[0] = opaque(corner().row * kMmaPitch + in_warp), own_[1] = kParts == 2 ? own_[0] ^ 1 : own_[0] + 8 * kMmaPitch;
      others_ = opaque((kHeight + corner().col) * kMmaPitch + in_warp);
      const bool meets_imag = threadIdx.x % 2;
      signs_[0] = meets_imag && conjugates_own == conjugates_others ? -1 : 1;
      signs_[1] = (meets_imag ? conjugates_others : conjugates_own) ? -1 : 1;
    }

    template <class Real>
    SUBCUBER_DEVICE void add_products(const Real* stage, Sums& sums) const {
      double x[4], y[8];
      SUBCUBER_UNROLL for (int j = 0; j < 8; ++j) y[j] = stage[others_ + j / 2 * 8 * kMmaPitch + j % 2 * 4];
      SUBCUBER_UNROLL for (int strip = 0; strip < 4; ++strip) {
        SUBCUBER_UNROLL for (int i = 0; i < 4; ++i) {
          const Real value = stage[own_[i % 2] + strip * kStrip * kMmaPitch + i / 2 * 4];
          x[i] = kParts == 2 ? with_sign_flipped_by(Real(signs_[i % 2]), value) : value;
        }
        SUBCUBER_UNROLL for (int j = 0; j < 4; ++j) {
          double* c = sums[strip][j];
          asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
              : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
              : "d"(x[0]), "d"(x[1]), "d"(x[2]), "d"(x[3]), "d"(y[2 * j]), "d"(y[2 * j + 1]));
        }
      }
    }

   private:
    int own_[2], others_;
    float signs_[2];
  };
};

}  // namespace subcuber::guard

// The same as fma_product.cuh, on Hopper's f64 tensor cores. They are faster than its FMA units in f32 too, and add such
// products with far less error. A warp takes 64 lines by 32 of the other side, or 32 by 32 if they are complex.
#pragma once

#include <subcuber/core/async_copy.cuh>
#include <subcuber/guard/fma_product.cuh>

namespace subcuber::guard {

template <class Acc> constexpr int kMmaDepth = 32 / kPartsOf<Acc>;

// Some lines of one operand. A stage keeps their own orientation, with padding that frees the warps' reads of conflicts.
template <class Plan, Place kSide, int kLines, int kThreads>
class StagedLines {
  using Acc = typename Plan::Acc;
  static constexpr int kDepth = kMmaDepth<Acc>, kCopies = kLines * 8 / kThreads;  // for each 8 of k

 public:
  static constexpr int kElements = kLines * (kDepth + 4);

  // `starts` is in shared memory. The CTA must pass a barrier before the first copy.
  template <class LineAt>
  SUBCUBER_DEVICE StagedLines(const Params<Plan>& params, int batch, LineAt line_at, const Acc** starts)
      : lines_(params, batch), starts_(starts), sign_(conjugates<kSide>(params) ? -1 : 1) {
    if (threadIdx.x < kLines) starts[threadIdx.x] = lines_.data + line_at(int(threadIdx.x)) * lines_.line_stride;
  }

  // One of the kDepth / 8 shares of the stage that starts at `first_k`, from where `left` values of k remain.
  SUBCUBER_DEVICE void copy(int share, unsigned first_k, int left, Acc* stage) const {
    const bool along_k = lines_.run_along_k();
    const int line_step = along_k ? kThreads / kDepth : 0, k_step = along_k ? 0 : kThreads / kLines;
    const unsigned thread = opaque(threadIdx.x);
    const int line = (along_k ? thread / kDepth : thread % kLines) + share * kCopies * line_step;
    const int k = (along_k ? thread % kDepth : thread / kLines) + share * kCopies * k_step;
    const Acc* from[kCopies];
    SUBCUBER_UNROLL for (int i = 0; i < kCopies; ++i) {
      from[i] = starts_[line + i * line_step] + (first_k + k) * lines_.k_stride + i * k_step * lines_.k_stride;
    }
    const unsigned to = shared_address(stage + place(line, k)), to_next = place(line_step, k_step) * sizeof(Acc);
    SUBCUBER_UNROLL for (int i = 0; i < kCopies; ++i) copy_async<sizeof(Acc)>(to + i * to_next, from[i], k + i * k_step < left);
  }

  SUBCUBER_DEVICE Vector<double, kPartsOf<Acc>> load(const Acc* stage, int line, int k) const {
    const Acc x = stage[place(line, k)];
    if constexpr (kIsComplex<Acc>) return {x.real, with_sign_flipped_by(sign_, x.imag)};
    else return {x};
  }

 private:
  SUBCUBER_DEVICE int place(int line, int k) const {
    return lines_.run_along_k() ? line * (kDepth + 4) + k : k * (kLines + 32 / int(sizeof(Acc))) + line;
  }

  const Lines<Plan, kSide> lines_;
  const Acc* const* starts_;
  const typename Plan::Real sign_;
};

template <class Acc, int kWarpRows, int kStages>
class MmaProduct {
  static constexpr int kParts = kPartsOf<Acc>, kDepth = kMmaDepth<Acc>, kStrips = 4 / kParts;
  using Sums = double[kStrips][4][kParts][4];  // of patches of 16 x 8

 public:
  static constexpr int kThreads = 128 * kWarpRows, kCount = 16 * kStrips, kHeight = kCount * kWarpRows;

  SUBCUBER_DEVICE static Coord place_of(int sum) {
    const int lane = threadIdx.x % 32;
    return corner() + Coord{sum / 16 * 16 + sum / 2 % 2 * 8 + lane / 4, sum / 4 % 4 * 8 + lane % 4 * 2 + sum % 2};
  }

  template <Place kSide, class Plan, class LineAt>
  SUBCUBER_DEVICE static void multiply(const Params<Plan>& params, int batch, LineAt line_at, int count, int first_other,
                                       Range ks, Acc (&results)[kCount]) {
    constexpr Place kOther = kSide == kA ? kB : kA;
    extern __shared__ __align__(1024) char shared[];
    const Acc** starts = shared_starts();
    const int last_other = line_count<kOther>(params) - 1;
    __syncthreads();
    const StagedLines<Plan, kSide, kHeight, kThreads> own(
        params, batch, [&](int line) { return line_at(min(line, count - 1)); }, starts);
    const StagedLines<Plan, kOther, kOtherLines, kThreads> others(
        params, batch, [&](int line) { return min(first_other + line, last_other); }, starts + kHeight);
    const auto stage = [&](int number) { return reinterpret_cast<Acc*>(shared) + number * (own.kElements + others.kElements); };
    Sums sums = {};
    constexpr int kAhead = (kStages - 1) * kDepth;
    int filling = 0;
    SUBCUBER_NO_UNROLL for (unsigned next = ks.first; next < unsigned(ks.end) + kAhead; next += kDepth) {
      asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
      __syncthreads();
      const int full = filling + 1 == kStages ? 0 : filling + 1;
      const auto copy = [&](int share) SUBCUBER_INLINE {
        own.copy(share, next, ks.end - next, stage(filling));
        others.copy(share, next, ks.end - next, stage(filling) + own.kElements);
      };
      if (next - ks.first >= kAhead && corner().row < count) {
        SUBCUBER_UNROLL for (int step = 0; step < kDepth / 8; ++step) {
          add_products(own, stage(full), others, stage(full) + own.kElements, 8 * step + threadIdx.x % 4, sums);
          copy(step);
        }
      } else {
        SUBCUBER_NO_UNROLL for (int share = 0; share < kDepth / 8; ++share) copy(share);
      }
      asm volatile("cp.async.commit_group;" ::: "memory");
      filling = full;
    }
    asm volatile("cp.async.wait_all;" ::: "memory");

    SUBCUBER_UNROLL for (int e = 0; e < kCount; ++e) {
      Vector<typename Plan::Real, kParts> parts;
      SUBCUBER_UNROLL for (int part = 0; part < kParts; ++part) parts[part] = sums[e / 16][e / 4 % 4][part][e % 4];
      results[e] = bit_cast<Acc>(parts);
    }
  }

 private:
  SUBCUBER_DEVICE static const Acc** shared_starts() {
    __shared__ const Acc* starts[kHeight + kOtherLines];
    return starts;
  }

  SUBCUBER_DEVICE static Coord corner() { return {int(threadIdx.x / 128 * kCount), int(threadIdx.x / 32 % 4 * 32)}; }

  // Over 8 values of k, of which the lane loads `k` and `k + 4`.
  template <class Own, class Others>
  SUBCUBER_DEVICE static void add_products(const Own& own, const Acc* own_stage, const Others& others,
                                           const Acc* other_stage, int k, Sums& sums) {
    const Coord first = corner() + Coord{int(threadIdx.x % 32 / 4), int(threadIdx.x % 32 / 4)};
    Vector<double, kParts> x[4], y[8];
    SUBCUBER_UNROLL for (int j = 0; j < 8; ++j) y[j] = others.load(other_stage, first.col + j / 2 * 8, k + j % 2 * 4);
    SUBCUBER_UNROLL for (int strip = 0; strip < kStrips; ++strip) {
      SUBCUBER_UNROLL for (int i = 0; i < 4; ++i) x[i] = own.load(own_stage, first.row + strip * 16 + i % 2 * 8, k + i / 2 * 4);
      SUBCUBER_UNROLL for (int e = 0; e < 4 * kParts * kParts; ++e) {
        const int patch = e % 4, y_part = e / 4 % kParts, x_part = e / 4 / kParts;
        const auto of_x = [&](int i) { return x_part && y_part ? with_sign_flipped_by(-1.0, x[i][x_part]) : x[i][x_part]; };
        double* c = sums[strip][patch][x_part ^ y_part];
        asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
            : "d"(of_x(0)), "d"(of_x(1)), "d"(of_x(2)), "d"(of_x(3)), "d"(y[2 * patch][y_part]),
              "d"(y[2 * patch + 1][y_part]));
      }
    }
  }
};

}  // namespace subcuber::guard

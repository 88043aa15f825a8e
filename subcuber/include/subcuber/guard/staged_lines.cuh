// Some lines of one operand of mma_product.cuh, on their way through shared memory.
#pragma once

#include <subcuber/core/async_copy.cuh>
#include <subcuber/core/lines.cuh>

namespace subcuber::guard {

constexpr int kStageDepth = 32;  // real numbers along k
constexpr int kCopyShares = 8;

// A stage keeps the lines' own orientation, with padding that frees the warps' reads of conflicts. Strided lines lie along k,
// and a warp's copy then takes 8 lines by 4 of k, which is whole sectors either way.
template <class Plan, Place kSide, int kLines, int kThreads, bool kAreNeighbours>
class StagedLines {
  using Acc = typename Plan::Acc;
  using Real = typename Plan::Real;
  static constexpr Layout kLayout = Kind<Plan, kSide>::kLayout;
  static constexpr bool kAlongK = kLayout != (kSide == kA ? kColumnMajor : kRowMajor);
  static constexpr int kParts = kPartsOf<Acc>, kDepth = kStageDepth / kParts;
  static constexpr int kVector = kLayout != kStrided && (kAlongK || kAreNeighbours) ? 16 / sizeof(Acc) : 1;
  static constexpr int kPitch = kAlongK ? kStageDepth + 4 : (kLines + 32 / sizeof(Real)) * kParts;
  // A thread has kOwn lines, and copies from every kStep-th value of k.
  static constexpr int kOwn = kAlongK ? 4 * kLines / kThreads : 1, kStep = (kAlongK ? 4 : kThreads / kLines) * kVector;
  static constexpr int kCopies = kOwn * kDepth / kStep;

 public:
  static constexpr int kBytes = (kAlongK ? kLines : kDepth) * kPitch * sizeof(Real);

  // In bytes. `k` counts real numbers.
  SUBCUBER_DEVICE static constexpr unsigned place(unsigned line, unsigned k) {
    return (kAlongK ? line * kPitch + k : k / kParts * kPitch + line * kParts + k % kParts) * sizeof(Real);
  }

  template <class LineAt>
  SUBCUBER_DEVICE StagedLines(const Params<Plan>& params, int batch, LineAt line_at, Range ks) {
    const Lines<Plan, kSide> lines(params, batch);
    const int thread = threadIdx.x % kThreads;
    const int line = kAlongK ? thread / 4 : thread * kVector % kLines;
    const int k = kAlongK ? thread % 4 * kVector : thread * kVector / kLines;
    step_ = kStep * lines.k_stride, left_ = ks.end - ks.first - k, place_ = opaque(place(line, k * kParts));
    SUBCUBER_UNROLL for (int i = 0; i < kOwn; ++i) {
      const int own = min(line_at(line + i * kThreads / 4), lines.count - (kAlongK ? 1 : kVector));
      from_[i] = lines.data + own * lines.line_stride + (ks.first + k) * lines.k_stride;
    }
  }

  // One of the next stage's kCopyShares, which must come in order.
  SUBCUBER_DEVICE void copy(int share, unsigned stage) {
    SUBCUBER_UNROLL for (int e = share * kCopies / kCopyShares; e < (share + 1) * kCopies / kCopyShares; ++e) {
      const int i = e % kOwn, k = e / kOwn * kStep;
      copy_async<kVector * sizeof(Acc)>(stage + place_ + place(i * kThreads / 4, k * kParts), from_[i], k < left_);
      from_[i] += step_;
    }
    if (share == kCopyShares - 1) left_ -= kDepth;
  }

 private:
  const Acc* from_[kOwn];
  long long step_;
  int left_;
  unsigned place_;
};

}  // namespace subcuber::guard

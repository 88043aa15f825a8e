// A chunk of some lines in shared memory, as f32: how it gets there without TMA, and how a lane reads it.
#pragma once

#include <subcuber/core/async_copy.cuh>
#include <subcuber/halves/tiling.cuh>

namespace subcuber::halves {

// It keeps the operand's own orientation. Its *runs* are the lines if those run along k, and otherwise the values of k.
template <class Plan, Place kPlace, int kLines>
struct Chunk {
  using Source = Lines<Plan, kPlace>;
  static constexpr int kTileK = Tiling<Plan>::kTileK, kSize = sizeof(typename Plan::Element), kBytes = kLines * kTileK * kSize;

  template <int kThreads>
  SUBCUBER_DEVICE static void copy(const Source& lines, Corner first, const char* stage, unsigned thread) {
    if (lines.run_along_k()) copy_runs<true, kThreads>(lines, first, shared_address(stage), thread);
    else copy_runs<false, kThreads>(lines, first, shared_address(stage), thread);
  }

  // Of lines `line` and `line + 1`, the pair that lane `t` of a quad has among the 8 real numbers of k from 8 `step` on.
  template <bool kAlongK>
  SUBCUBER_DEVICE static void load(const char* stage, unsigned line, unsigned t, int step, float* first, float* second) {
    const auto pair_at = [&](unsigned offset, int more) {
      return *reinterpret_cast<const float2*>(stage + offset + more);
    };
    if constexpr (kAlongK) {
      const auto of = [&](int r) {
        return pair_at(offset<true>(line + r, 8 * t) ^ step % 4 * 32, step / 4 * kLines * 128);
      };
      first[0] = of(0).x, first[1] = of(0).y, second[0] = of(1).x, second[1] = of(1).y;
    } else if constexpr (kSize == 4) {
      const auto of = [&](int i) { return pair_at(offset<false>(2 * t + i, 4 * line), step * 8 * 128); };
      first[0] = of(0).x, second[0] = of(0).y, first[1] = of(1).x, second[1] = of(1).y;
    } else {
      const char* own = stage + offset<false>(t + step % 2 * 4, 8 * line) + step / 2 * 8 * 128;
      const auto both = *reinterpret_cast<const float4*>(own);
      first[0] = both.x, first[1] = both.y, second[0] = both.z, second[1] = both.w;
    }
  }

 private:
  // Runs are cut every 128 bytes, and swizzled as TMA does it.
  template <bool kAlongK>
  SUBCUBER_DEVICE static unsigned offset(unsigned run, unsigned byte) {
    return (byte / 128 * (kAlongK ? kLines : kTileK) + run) * 128 + (byte % 128 ^ run % 8 * 16);
  }

  // A thread's runs are a multiple of 8 apart, so that they share their swizzle.
  template <bool kAlongK, int kThreads>
  SUBCUBER_DEVICE static void copy_runs(const Source& lines, Corner first, unsigned stage, unsigned thread) {
    constexpr int kRuns = kAlongK ? kLines : kTileK, kVector = Source::kLayout == kStrided ? 1 : 16 / kSize;
    constexpr int kPieces = (kAlongK ? kTileK : kLines) / kVector;  // in a run
    const long long across = kAlongK ? lines.line_stride : lines.k_stride, along = kAlongK ? lines.k_stride : lines.line_stride;
    const int lines_left = lines.count - first.line, k_left = lines.length - first.k;
    constexpr int kApart = kThreads > 8 * kPieces ? kThreads / kPieces : 8;
    SUBCUBER_NO_UNROLL for (unsigned column = thread; column < kApart * kPieces; column += kThreads) {
      const int run = column / kPieces, element = column % kPieces * kVector;
      const int runs = element >= (kAlongK ? k_left : lines_left) ? 0 : (kAlongK ? lines_left : k_left) - run;
      const auto* from =
          lines.data + first.line * lines.line_stride + first.k * lines.k_stride + run * across + element * along;
      const unsigned to = stage + offset<kAlongK>(run, element * kSize);
      SUBCUBER_UNROLL for (int i = 0; i < kRuns; i += kApart, from += kApart * across) {
        copy_async<kVector * kSize>(to + 128 * i, from, i < runs);
      }
    }
  }
};

template <class Plan> using StreamedLines = Lines<Plan, Plan::kStreamedSource>;
template <class Plan> using StreamedChunk = Chunk<Plan, Plan::kStreamedSource, kRows>;

}  // namespace subcuber::halves

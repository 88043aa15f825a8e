// Computes the marked rows and columns of C as a classical product, or all of C where the call falls back and the Plan has no
// faster kernel for that. Tiles that would leave CTAs idle are split along k, and their parts are added in a fixed order.
#pragma once

#include <subcuber/core/output.cuh>
#include <subcuber/guard/fma_product.cuh>
#include <subcuber/guard/scaling.cuh>

namespace subcuber::guard {

template <class Plan, class Product>
class Repair {
  using Acc = typename Plan::Acc;
  static constexpr int kHeight = Product::kHeight, kCount = Product::kCount, kThreads = Product::kThreads;
  static constexpr int kRasterSets = 12, kMostParts = 64, kShortestPart = 256, kGranule = 32;
  // What a part costs in values of k: beside its product, and to add it to the others.
  static constexpr int kStartCost = 64, kAddingCost = 16;

  // The lines of one side in one entry of the batch, in sets of kHeight.
  struct Group {
    int batch;
    Place side;
    int count, others;
    const int* list;  // null for all the lines
    SUBCUBER_DEVICE unsigned sets() const { return (count + kHeight - 1) / kHeight; }
    SUBCUBER_DEVICE unsigned across() const { return (others + kOtherLines - 1) / kOtherLines; }
    SUBCUBER_DEVICE int line_at(int number) const { return list ? list[number] : number; }
  };

 public:
  SUBCUBER_DEVICE Repair(const Params<Plan>& params, bool takes_all)
      : params_(params), takes_all_(takes_all), k_(params.matrices[kA].cols) {}

  SUBCUBER_DEVICE void run() const {
    unsigned total = 0;
    SUBCUBER_NO_UNROLL for (int number = 0; number < 2 * params_.batch; ++number) total += tiles_in(group(number));
    // A marked line's place in the list varies from run to run, so all of those tiles are split alike.
    const unsigned split = takes_all_ ? total % gridDim.x : total, whole = total - split, parts = parts_for(split);
    const int depth = (k_ / parts + kGranule) / kGranule * kGranule;
    unsigned number = 0, before = 0;
    SUBCUBER_NO_UNROLL for (unsigned unit = blockIdx.x; unit < whole + split * parts; unit += gridDim.x) {
      const bool is_split = unit >= whole && parts > 1;
      const unsigned tile = is_split ? whole + (unit - whole) / parts : unit, part = is_split ? (unit - whole) % parts : 0;
      while (tile >= before + tiles_in(group(number))) before += tiles_in(group(number++));
      const Group own = group(number);
      const Coord first = origin(own, tile - before);
      if (first.row >= own.count) continue;
      const auto start_of = [&](long long p) { return int(min(p * depth, 1ll * k_)); };
      const Range ks = is_split ? Range{start_of(part), start_of(part + 1)} : Range{0, k_};
      const auto line_at = [&](int row) { return own.line_at(first.row + row); };
      Acc sums[kCount];
      const int count = own.count - first.row;
      if (own.side == kA) Product::template multiply<kA>(params_, own.batch, line_at, count, first.col, ks, sums);
      else Product::template multiply<kB>(params_, own.batch, line_at, count, first.col, ks, sums);
      if (!is_split || add_parts(tile - whole, part, parts, sums)) store(own, first, sums);
    }
  }

 private:
  SUBCUBER_DEVICE Group group(int number) const {
    const int batch = number / 2, m = line_count<kA>(params_), n = line_count<kB>(params_);
    if (takes_all_) return {batch, kA, number % 2 ? 0 : m, n, nullptr};
    const Marks own = number % 2 ? marks<kB>(params_, batch) : marks<kA>(params_, batch);
    return {batch, number % 2 ? kB : kA, *own.count, number % 2 ? m : n, own.list};
  }

  SUBCUBER_DEVICE unsigned tiles_in(const Group& own) const {
    if (!Plan::kIsGram || !takes_all_ || !own.count) return own.sets() * own.across();
    return TriangleTiles<kHeight>::count(own.across());
  }

  // The tiles in flight cover about a square.
  SUBCUBER_DEVICE Coord origin(const Group& own, unsigned tile) const {
    if (Plan::kIsGram && takes_all_) return TriangleTiles<kHeight>::origin(tile);
    const unsigned first = tile / (kRasterSets * own.across()) * kRasterSets, within = tile - first * own.across();
    const unsigned sets = min(own.sets() - first, kRasterSets);
    return {int((first + within % sets) * kHeight), int(within / sets * kOtherLines)};
  }

  // The number of parts with which so many tiles are predicted to finish first, as far as the workspace holds them.
  SUBCUBER_DEVICE unsigned parts_for(unsigned tiles) const {
    const unsigned room = params_.matrices[Plan::kRepairParts].rows / max(tiles, 1u);
    unsigned best = 1;
    float least = infinity();
    SUBCUBER_NO_UNROLL for (unsigned parts = 1; parts <= min(room, min(k_ / kShortestPart, kMostParts)); ++parts) {
      const unsigned waves = (tiles * parts + gridDim.x - 1) / gridDim.x;
      const float time = waves * (float(k_) / parts + kStartCost) + kAddingCost * parts;
      if (time < least) least = time, best = parts;
    }
    return best;
  }

  // The CTA that finishes a tile's last part adds them all into `sums`, and returns true. None waits for another.
  SUBCUBER_DEVICE bool add_parts(unsigned tile, unsigned part, unsigned parts, Acc (&sums)[kCount]) const {
    using Stored = Bits<Acc>;
    Stored* first = static_cast<Stored*>(params_.matrices[Plan::kRepairParts].data) + threadIdx.x;
    const auto stored = [&](unsigned p, int e) { return first + (size_t(tile * parts + p) * kCount + e) * kThreads; };
    _Pragma("unroll 8") for (int e = 0; e < kCount; ++e) *stored(part, e) = bit_cast<Stored>(sums[e]);
    __threadfence();
    __syncthreads();
    unsigned* finished = static_cast<unsigned*>(params_.matrices[Plan::kRepairCounts].data) + tile;
    if (!__syncthreads_or(threadIdx.x == 0 && atomicAdd(finished, 1) == parts - 1)) return false;
    __threadfence();
    SUBCUBER_NO_UNROLL for (int e = 0; e < kCount; e += 8) {
      Acc total[8] = {};
      _Pragma("unroll 4") for (unsigned p = 0; p < parts; ++p) {
        SUBCUBER_UNROLL for (int i = 0; i < 8; ++i) total[i] += bit_cast<Acc>(__ldcg(stored(p, e + i)));
      }
      SUBCUBER_UNROLL for (int i = 0; i < 8; ++i) sums[e + i] = total[i];
    }
    return true;
  }

  SUBCUBER_DEVICE void store(const Group& own, Coord first, const Acc (&sums)[kCount]) const {
    // Each store waits for its addend, so those are first asked for all together.
    SUBCUBER_NO_UNROLL for (int e = has_addend(params_) ? -kCount : 0; e < kCount; ++e) {
      const Coord place = first + Product::place_of(e < 0 ? e + kCount : e);
      if (place.row >= own.count || place.col >= own.others) continue;
      const int line = own.line_at(place.row);
      const Coord at = own.side == kA ? Coord{line, place.col} : Coord{place.col, line};
      if (e < 0) {
        Cursor<Plan, kC>(params_.addend, own.batch, at).prefetch();
      } else if (own.side == kA || !marks<kA>(params_, own.batch).flags[at.row]) {  // at a crossing, the row applies beta
        store_output<Plan, PlainEpilogue>(params_, own.batch, at, Vector<Acc, 1>{sums[e]});
      }
    }
  }

  const Params<Plan>& params_;
  const bool takes_all_;
  const int k_;
};

// The fallback does not split k, so the repair is faster where the fallback's tiles would fill their waves badly.
template <class Plan, class Product>
SUBCUBER_DEVICE bool outruns_fallback(const Params<Plan>& params) {
  const float down = (line_count<kA>(params) + 127) / 128, across = (line_count<kB>(params) + 127) / 128;
  const float waves = (Plan::kIsGram ? (down + 1) / 2 : down) * across * params.batch / gridDim.x;
  const bool is_strided = Kind<Plan, kA>::kLayout == kStrided || Kind<Plan, kB>::kLayout == kStrided;
  return params.matrices[kA].cols >= 2048 && waves < ceilf(waves) * (is_strided ? Product::kStridedSpeed : Product::kSpeed);
}

template <class Plan, class Product>
SUBCUBER_DEVICE void repair(const Params<Plan>& params, const Work&) {
  Status* own = status(params);
  const bool falls_back = own->marked > own->limit;
  if (!own->marked || (falls_back && Plan::kHasFallback && !outruns_fallback<Plan, Product>(params))) return;
  if (blockIdx.x + threadIdx.x == 0) own->is_repaired = 1;
  Repair<Plan, Product>(params, falls_back).run();
}

}  // namespace subcuber::guard

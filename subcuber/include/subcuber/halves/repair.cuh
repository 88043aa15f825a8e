// The last launch of a product of halves. It computes the patches that failed classically, and adds up the parts of a
// split k. Its unit of work is one of the Product's tiles, in one part of k. Each warpgroup works by itself.
#pragma once

#include <subcuber/core/barriers.cuh>
#include <subcuber/guard/fma_product.cuh>
#include <subcuber/halves/patch.cuh>

namespace subcuber::halves {

template <class Plan, class Product>
class Repair {
  using Acc = typename Plan::Acc;
  using Tiles = Tiling<Plan>;
  using Own = Patch<Plan>;
  static constexpr int kThreads = Product::kThreads, kHeight = Product::kHeight, kWidth = guard::kOtherLines;
  static constexpr int kAcross = kWidth / kSquare, kWords = kHeight / kSquare * kAcross, kProducts = Plan::kProducts;
  static constexpr int kFewPatches = 12;  // one by one, so many take about as long as a whole unit

  struct Unit {
    int batch, product;
    Coord first;
    SUBCUBER_DEVICE Coord square(int word) const { return first + Coord{word / kAcross * kSquare, word % kAcross * kSquare}; }
  };

 public:
  struct Shared {
    Acc warps[kThreads / 32][8];
    unsigned words[kWords], flagged[kThreads / 32];
  };

  SUBCUBER_DEVICE Repair(const Params<Plan>& params, Shared& shared)
      : params_(params), shared_(shared), block_(Tiles::block(params)) {}

  // Each thread looks at one unit, and the warpgroup then repairs those with failures together.
  SUBCUBER_DEVICE void run() {
    using Triangle = guard::TriangleTiles<kHeight>;
    const unsigned across = (block_.col + kWidth - 1) / kWidth;
    const unsigned tiles = Plan::kSkipsUpper ? Triangle::count(across) : block_.row / kHeight * across;
    const unsigned total = tiles * kProducts * params_.batch;
    const auto unit_at = [&](unsigned number) {
      const unsigned place = number % tiles, rest = number / tiles;
      const Coord in_rows{int(place / across * kHeight), int(place % across * kWidth)};
      return Unit{int(rest / kProducts), int(rest % kProducts), Plan::kSkipsUpper ? Triangle::origin(place) : in_rows};
    };
    if (worker_ == 0 && thread_ == 0) {
      const unsigned long long elements = 1ull * line_count<kA>(params_) * line_count<kB>(params_) * params_.batch;
      guard::Status* status = guard::status(params_);
      status->limit = status->elements = elements * kProducts / (Plan::kSkipsUpper ? 2 : 1);
    }
    if constexpr (kProducts > 1) add_passed_parts();
    // One warp alone cannot keep a tensor core busy. So with few units, a CTA's second warpgroup takes half of the first's k.
    is_paired_ = blockDim.x > kThreads && total <= gridDim.x;
    SUBCUBER_NO_UNROLL for (unsigned first = is_paired_ ? blockIdx.x : worker_; first < total; first += kThreads * workers_) {
      const unsigned own = first + thread_ * workers_;
      const unsigned lanes = __ballot_sync(~0u, own < total && has_failures(unit_at(own)));
      if (!count_in_warpgroup(lanes, threadIdx.x)) continue;
      shared_.flagged[thread_ / 32] = lanes;
      sync_warpgroup(threadIdx.x);
      SUBCUBER_NO_UNROLL for (int warp = 0; warp < kThreads / 32; ++warp) {
        SUBCUBER_NO_UNROLL for (unsigned left = shared_.flagged[warp]; left; left &= left - 1) {
          repair(unit_at(first + (32 * warp + __ffs(left) - 1) * workers_));
        }
      }
    }
  }

 private:
  SUBCUBER_DEVICE bool is_helping() const { return is_paired_ && threadIdx.x >= kThreads; }

  // No word was written past the block, or above a Gram matrix's diagonal.
  SUBCUBER_DEVICE bool has_word(Coord square) const {
    return square.col < block_.col && !(Plan::kSkipsUpper && square.col > square.row);
  }

  SUBCUBER_DEVICE unsigned word_of(int batch, int product, Coord square) const {
    return has_word(square) ? *failures(params_, batch, product, square) : 0;
  }

  SUBCUBER_DEVICE bool has_failures(Unit unit) const {
    unsigned any = 0;
    SUBCUBER_UNROLL for (int word = 0; word < kWords; word += 4) {
      if (!has_word(unit.square(word))) continue;
      const unsigned* words = failures(params_, unit.batch, unit.product, unit.square(word));
      const auto four = *reinterpret_cast<const Vector<unsigned, 4>*>(words);
      SUBCUBER_UNROLL for (int i = 0; i < 4; ++i) {
        any |= Plan::kSkipsUpper && !has_word(unit.square(word + i)) ? 0 : four[i];
      }
    }
    return any;
  }

  SUBCUBER_DEVICE void repair(Unit unit) {
    const int lane = thread_ % 32, first_k = unit.product * params_.block_k;
    const Range ks{first_k, min(first_k + params_.block_k, params_.matrices[kA].cols)};
    const unsigned own = lane < kWords ? word_of(unit.batch, unit.product, unit.square(lane)) : 0;
    const unsigned patches = __reduce_add_sync(~0u, __popc(own));
    sync_warpgroup(threadIdx.x);
    if (thread_ < kWords) shared_.words[lane] = own;
    if (thread_ == 0 && !is_helping()) atomicAdd(&guard::status(params_)->marked, 8ull * patches);
    sync_warpgroup(threadIdx.x);
    if (patches > kFewPatches) {
      repair_all(unit, ks);
    } else if (!is_helping()) {
      SUBCUBER_NO_UNROLL for (unsigned words = __ballot_sync(~0u, own); words; words &= words - 1) {
        const int word = __ffs(words) - 1;
        SUBCUBER_NO_UNROLL for (unsigned left = shared_.words[word]; left; left &= left - 1) {
          repair_patch(unit, ks, unit.square(word), __ffs(left) - 1);
        }
      }
    }
    if constexpr (kProducts > 1) {
      if (!is_helping()) add_repaired_parts(unit);
    }
  }

  SUBCUBER_DEVICE void repair_patch(Unit unit, Range ks, Coord square, int lane) {
    constexpr int kSteps = 8 / Tiles::kParts;  // whose loads are in flight together
    Lines<Plan, Plan::kStreamed> rows(params_, unit.batch);
    Lines<Plan, Plan::kPresplit> columns(params_, unit.batch);
    rows.length = columns.length = ks.end;
    const auto place = [&](int e) { return square + Coord{lane / 4 * 2 + e / 4, Tiles::column(lane % 4 * 4 + e % 4)}; };
    Acc sums[8] = {};
    SUBCUBER_NO_UNROLL for (unsigned first = ks.first + thread_; first < ks.end; first += kSteps * kThreads) {
      Acc x[kSteps][2], y[kSteps][4];
      SUBCUBER_UNROLL for (int i = 0; i < kSteps; ++i) {
        SUBCUBER_UNROLL for (int r = 0; r < 2; ++r) x[i][r] = rows.at(place(4 * r).row, first + i * kThreads);
        SUBCUBER_UNROLL for (int j = 0; j < 4; ++j) y[i][j] = columns.at(place(j).col, first + i * kThreads);
      }
      SUBCUBER_UNROLL for (int e = 0; e < 8 * kSteps; ++e) {
        add_product(sums[e % 8], conjugate_if(conjugates<Plan::kStreamed>(params_), x[e / 8][e / 4 % 2]),
                    conjugate_if(conjugates<Plan::kPresplit>(params_), y[e / 8][e % 4]));
      }
    }
    SUBCUBER_UNROLL for (int e = 0; e < 8; ++e) shared_.warps[thread_ / 32][e] = warp_sum(sums[e]);
    sync_warpgroup(threadIdx.x);
    if (const int e = thread_; e < 8) {
      store<1>(unit, place(e), {(shared_.warps[0][e] + shared_.warps[1][e]) + (shared_.warps[2][e] + shared_.warps[3][e])});
    }
    sync_warpgroup(threadIdx.x);
  }

  SUBCUBER_DEVICE static Acc warp_sum(Acc value) {
    auto parts = bit_cast<Vector<float, Tiles::kParts>>(value);
    SUBCUBER_UNROLL for (int distance = 1; distance < 32; distance *= 2) {
      SUBCUBER_UNROLL for (int i = 0; i < Tiles::kParts; ++i) parts[i] += __shfl_xor_sync(~0u, parts[i], distance);
    }
    return bit_cast<Acc>(parts);
  }

  SUBCUBER_DEVICE void repair_all(Unit unit, Range ks) {
    const auto has_failed = [&](Coord at) {
      const unsigned word = shared_.words[at.row / kSquare * kAcross + at.col / kSquare];
      return word >> (at.row % kSquare / 2 * 4 + Tiles::lane_of(at.col)) & 1;
    };
    const int rows = line_count<Plan::kStreamed>(params_) - unit.first.row;
    if (rows <= 0) return;
    const int middle = min(ks.first + (params_.block_k / 64 + 1) / 2 * 64, ks.end);
    if (is_paired_) ks = is_helping() ? Range{middle, ks.end} : Range{ks.first, middle};
    alignas(16) Acc sums[Product::kCount];
    Product::template multiply<Plan::kStreamed>(params_, unit.batch, guard::LinesFrom{unit.first.row}, rows, unit.first.col, ks,
                                                sums);
    if (is_paired_) {
      extern __shared__ __align__(1024) char shared[];
      Acc* passed = reinterpret_cast<Acc*>(shared) + thread_;
      __syncthreads();
      _Pragma("unroll 16") for (int e = 0; e < Product::kCount * is_helping(); ++e) passed[e * kThreads] = sums[e];
      __syncthreads();
      if (is_helping()) return;
      _Pragma("unroll 16") for (int e = 0; e < Product::kCount; ++e) sums[e] += passed[e * kThreads];
    }
    constexpr int kLength = Tiles::kIsTransposed ? 1 : 2;  // of the sums that are neighbours in a row of C
    _Pragma("unroll 4") for (int e = 0; e < Product::kCount; e += kLength) {
      const Coord at = Product::place_of(e);
      if (has_failed(at)) store(unit, unit.first + at, *reinterpret_cast<const Vector<Acc, kLength>*>(sums + e));
    }
  }

  template <int N>
  SUBCUBER_DEVICE void store(Unit unit, Coord place, Vector<Acc, N> values) const {
    const Coord at = Tiles::in_c(place);
    if constexpr (kProducts == 1) store_output(params_, unit.batch, at, values);
    else *reinterpret_cast<Vector<Acc, N>*>(partial(unit.batch, unit.product, at)) = values;
  }

  SUBCUBER_DEVICE Acc* partial(int batch, int product, Coord at) const {
    const Matrix& matrix = params_.matrices[Plan::kResults];
    const int row = product * params_.block_m + at.row;
    return static_cast<Acc*>(matrix.data) + batch * matrix.batch_stride + row * matrix.row_stride + at.col;
  }

  // Stores the sum of a patch's parts, in their order, if it is as `has_failed` says in any of them.
  SUBCUBER_DEVICE void add_parts(int batch, Coord square, int lane, int stretch, bool has_failed) const {
    using Stretch = typename Own::Stretch;
    if (!has_word(square)) return;
    unsigned any = 0;
    _Pragma("unroll 32") for (int product = 0; product < kProducts; ++product) {
      any |= *failures(params_, batch, product, square);
    }
    if (bool(any >> lane & 1) != has_failed) return;
    const Coord at = Own::origin(square, lane) + Own::place(stretch);
    Stretch sum = {};
    _Pragma("unroll 32") for (int product = 0; product < kProducts; ++product) {
      sum = sum + bit_cast<Stretch>(__ldcg(reinterpret_cast<const Bits<Stretch>*>(partial(batch, product, at))));
    }
    store_output(params_, batch, at, sum);
  }

  SUBCUBER_DEVICE void add_passed_parts() const {
    constexpr int kWarps = kThreads / 32;
    const unsigned across = block_.col / kSquare, squares = block_.row / kSquare * across;
    const unsigned total = squares * params_.batch * Own::kStretches;
    SUBCUBER_NO_UNROLL for (unsigned i = worker_ * kWarps + thread_ / 32; i < total; i += workers_ * kWarps) {
      const unsigned number = i / Own::kStretches, place = number % squares;
      const Coord square{int(place / across * kSquare), int(place % across * kSquare)};
      add_parts(number / squares, square, thread_ % 32, i % Own::kStretches, false);
    }
  }

  // The warpgroup that repairs a unit's last part adds up its patches that failed. None waits for another.
  SUBCUBER_DEVICE void add_repaired_parts(Unit unit) const {
    static_assert(kProducts <= kThreads);
    __threadfence();
    const Unit own{unit.batch, int(thread_), unit.first};
    const int repairs = count_in_warpgroup(own.product < kProducts && has_failures(own), threadIdx.x);
    unsigned* counter = failures(params_, unit.batch, kProducts, unit.first);
    if (!count_in_warpgroup(thread_ == 0 && atomicAdd(counter, 1) == repairs - 1, threadIdx.x)) return;
    __threadfence();
    SUBCUBER_NO_UNROLL for (int i = thread_ / 32; i < kWords * Own::kStretches; i += kThreads / 32) {
      add_parts(unit.batch, unit.square(i / Own::kStretches), thread_ % 32, i % Own::kStretches, true);
    }
  }

  const Params<Plan>& params_;
  Shared& shared_;
  const Coord block_;
  // Two CTAs for each multiprocessor would not do: launched early, neighbours land on the same one, and leave others idle.
  const unsigned workers_ = gridDim.x * (blockDim.x / kThreads), worker_ = threadIdx.x / kThreads * gridDim.x + blockIdx.x;
  const unsigned thread_ = threadIdx.x % kThreads;
  bool is_paired_;
};

template <class Plan, class Product>
SUBCUBER_DEVICE void repair(const Params<Plan>& params, const Work&) {
  __shared__ typename Repair<Plan, Product>::Shared shared[2];
  Repair<Plan, Product>(params, shared[threadIdx.x / Product::kThreads]).run();
}

}  // namespace subcuber::halves

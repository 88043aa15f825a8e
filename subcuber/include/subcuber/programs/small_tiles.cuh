// Classical products in small tiles, without tensor cores, on matrices in any layout. They serve integer shapes that
// residues would mostly pad, and Gram matrices with a short k, whose time goes to storing C.
#pragma once

#include <subcuber/core/lines.cuh>
#include <subcuber/core/output.cuh>
#include <subcuber/programs/items.cuh>

namespace subcuber::small_tiles {

template <class Plan, bool = kIsWhole<typename Plan::Acc>>
struct Arithmetic {
  using Factor = typename Plan::Acc;
  using Sum = Factor;
  SUBCUBER_DEVICE static Factor factor(Factor value, bool conjugates) { return conjugate_if(conjugates, value); }
  SUBCUBER_DEVICE static void add(Sum& sum, Factor a, Factor b) { add_product(sum, a, b); }
  SUBCUBER_DEVICE static Sum result(Sum sum) { return sum; }
};

// Sums of integers wrap around, or stay congruent modulo the Plan's modulus, and under 2^32 times it.
template <class Plan>
struct Arithmetic<Plan, true> {
  using Acc = typename Plan::Acc;
  static constexpr int kModulus = Plan::kModulus;
  using Factor = Either<(kModulus > 0 || sizeof(Acc) == 4), unsigned, unsigned long long>;
  using Sum = Either<(kModulus > 0), unsigned long long, Factor>;

  SUBCUBER_DEVICE static Factor factor(Acc value, bool = false) {
    if constexpr (kModulus > 0) value %= kModulus;
    return value < 0 ? value + kModulus : value;
  }

  SUBCUBER_DEVICE static void add(Sum& sum, Sum term) {
    sum += term;
    if constexpr (kModulus > 0) sum = min(sum, sum - (Sum(kModulus) << 32));
  }
  SUBCUBER_DEVICE static void add(Sum& sum, Factor a, Factor b) { add(sum, Sum(a) * b); }

  SUBCUBER_DEVICE static Acc result(Sum sum) {
    if constexpr (kModulus > 0) sum %= kModulus;
    return sum;
  }
};

// To C, or to the block of one part of k.
template <Place kPlace, class Plan, class Acc>
SUBCUBER_DEVICE void store(const Params<Plan>& params, int batch, Coord at, Acc value) {
  if constexpr (kPlace == kC) store_output(params, batch, at, Vector<Acc, 1>{value});
  else Cursor<Plan, kPlace>(params.matrices[kPlace], batch, at).store(Vector<Acc, 1>{value});
}

// One item's tile, over one part of k.
struct Extent {
  Coord origin, target;  // in C, and in the buffer of the results
  int batch, first_k, end_k;
};

// 16 x 16 threads, each with four neighbouring rows by four columns that lie 16 apart.
struct Square {
  static constexpr int kItemM = 64, kItemN = 64, kCluster = 1, kDepth = 16;

  // Neighbouring threads load neighbours in memory.
  template <class Lines>
  SUBCUBER_DEVICE static Coord line_and_k(const Lines& lines, int load) {
    const int number = threadIdx.x + 256 * load;
    return lines.run_along_k() ? Coord{number / kDepth, number % kDepth} : Coord{number % kItemM, number / kItemM};
  }

  template <class Plan>
  SUBCUBER_DEVICE static void multiply(const Params<Plan>& params, const Extent& own) {
    using Acc = typename Plan::Acc;
    using Math = Arithmetic<Plan>;
    using Factor = typename Math::Factor;
    extern __shared__ __align__(1024) char shared[];  // first the operands, and then the results
    auto& [a_tile, b_tile] = *reinterpret_cast<Factor(*)[2][kDepth][kItemM + 4]>(shared);
    const Lines<Plan, kA> a(params, own.batch);
    const Lines<Plan, kB> b(params, own.batch);
    const Coord first{int(threadIdx.x / 16 * 4), int(threadIdx.x % 16)};
    const bool has_results = own.origin.row + first.row < a.count;

    Acc next_a[4], next_b[4];
    const auto load = [&](long long k) SUBCUBER_INLINE {
      SUBCUBER_UNROLL for (int i = 0; i < 4; ++i) {
        next_a[i] = a.at(own.origin.row + line_and_k(a, i).row, k + line_and_k(a, i).col);
        next_b[i] = b.at(own.origin.col + line_and_k(b, i).row, k + line_and_k(b, i).col);
      }
    };
    typename Math::Sum sums[4][4] = {};
    load(own.first_k);
    SUBCUBER_NO_UNROLL for (int left = own.end_k - own.first_k; left > 0; left -= kDepth) {
      __syncthreads();
      SUBCUBER_UNROLL for (int i = 0; i < 4; ++i) {
        a_tile[line_and_k(a, i).col][line_and_k(a, i).row] = Math::factor(next_a[i], conjugates<kA>(params));
        b_tile[line_and_k(b, i).col][line_and_k(b, i).row] = Math::factor(next_b[i], conjugates<kB>(params));
      }
      __syncthreads();
      if (left > kDepth) load(own.end_k - left + kDepth);
      SUBCUBER_NO_UNROLL for (int start = 0; start < (has_results ? min(left, kDepth) : 0); start += 4) {
        SUBCUBER_UNROLL for (int k = start; k < start + 4; ++k) {
          const auto rows = *reinterpret_cast<const Vector<Factor, 4>*>(&a_tile[k][first.row]);
          SUBCUBER_UNROLL for (int e = 0; e < 16; ++e) {
            Math::add(sums[e % 4][e / 4], rows[e % 4], b_tile[k][first.col + e / 4 * 16]);
          }
        }
      }
    }

    auto& results = *reinterpret_cast<Acc(*)[kItemM][kItemN + 1]>(shared);
    __syncthreads();
    SUBCUBER_UNROLL for (int e = 0; e < 16; ++e) {
      if (has_results) results[first.row + e / 4][first.col + e % 4 * 16] = Math::result(sums[e / 4][e % 4]);
    }
    __syncthreads();
    store_tile(params, own, results, a.count - own.origin.row);
  }

  // A warp stores neighbours in a row, in both triangles of a Gram matrix.
  template <class Plan, class Acc>
  SUBCUBER_DEVICE static void store_tile(const Params<Plan>& params, const Extent& own,
                                         const Acc (&results)[kItemM][kItemN + 1], int rows) {
    const int across = threadIdx.x % kItemN, top = threadIdx.x / kItemN;
    if constexpr (!Plan::kIsGram) {
      _Pragma("unroll 4") for (int row = top; row < min(rows, kItemM); row += 4) {
        store<Plan::kResults>(params, own.batch, own.target + Coord{row, across}, results[row][across]);
      }
    } else if (own.origin.col < own.origin.row && mirrors_plainly(params) && !has_factor(params)) {
      const Cursor<Plan, kC> lower(params.matrices[kC], own.batch, own.origin + Coord{top, across});
      const Cursor<Plan, kC> upper(params.matrices[kC], own.batch, Coord{own.origin.col + top, own.origin.row + across});
      _Pragma("unroll 8") for (int step = 0; step < kItemM; step += 4) {
        const Acc image = conjugate_if(is_hermitian(params.flags), results[across][top + step]);
        (lower + Coord{step, 0}).store(Vector<Acc, 1>{results[top + step][across]});
        (upper + Coord{step, 0}).store(Vector<Acc, 1>{image});
      }
    } else {
      SUBCUBER_NO_UNROLL for (int step = top; step < kItemM; step += 4) {
        const Coord lower = own.origin + Coord{step, across}, upper = own.origin + Coord{across, step};
        if (lower.col <= lower.row) store_in_triangle(params, own.batch, lower, results[step][across], false);
        if (upper.col < upper.row) store_in_triangle(params, own.batch, upper, results[across][step], true);
      }
    }
  }
};

// For integers: 512 threads share out k, and add up their sums at the end.
struct DotProducts {
  static constexpr int kItemM = 4, kItemN = 4, kCluster = 1, kThreads = 512, kInFlight = 4;

  template <class Plan>
  SUBCUBER_DEVICE static void multiply(const Params<Plan>& params, const Extent& own) {
    using Math = Arithmetic<Plan>;
    using Sum = typename Math::Sum;
    __shared__ Sum of_warps[kThreads / 32][16];
    const Lines<Plan, kA> a(params, own.batch);
    const Lines<Plan, kB> b(params, own.batch);
    Sum sums[4][4] = {};
    SUBCUBER_NO_UNROLL for (long long k = own.first_k + threadIdx.x; k < own.end_k; k += kInFlight * kThreads) {
      typename Plan::Acc rows[kInFlight][4], cols[kInFlight][4];
      SUBCUBER_UNROLL for (int e = 0; e < 4 * kInFlight; ++e) {
        rows[e / 4][e % 4] = a.at(own.origin.row + e % 4, k + e / 4 * kThreads);
        cols[e / 4][e % 4] = b.at(own.origin.col + e % 4, k + e / 4 * kThreads);
      }
      SUBCUBER_UNROLL for (int step = 0; step < kInFlight; ++step) {
        typename Math::Factor x[4], y[4];
        SUBCUBER_UNROLL for (int i = 0; i < 4; ++i) x[i] = Math::factor(rows[step][i]), y[i] = Math::factor(cols[step][i]);
        SUBCUBER_UNROLL for (int e = 0; e < 16; ++e) Math::add(sums[e / 4][e % 4], x[e / 4], y[e % 4]);
      }
    }
    __syncthreads();  // the item before may still be reading
    SUBCUBER_UNROLL for (int e = 0; e < 16; ++e) {
      Sum sum = sums[e / 4][e % 4];
      SUBCUBER_UNROLL for (int bit = 1; bit < 32; bit *= 2) Math::add(sum, __shfl_xor_sync(~0u, sum, bit));
      of_warps[threadIdx.x / 32][e] = sum;
    }
    __syncthreads();
    if (const int e = threadIdx.x; e < 16) {
      Sum sum = 0;
      SUBCUBER_UNROLL for (int warp = 0; warp < kThreads / 32; ++warp) Math::add(sum, of_warps[warp][e]);
      store<Plan::kResults>(params, own.batch, own.target + Coord{e / 4, e % 4}, Math::result(sum));
    }
  }
};

// Each program is one product, and the store of its result.
template <class Plan, class Engine>
SUBCUBER_DEVICE void run(const Params<Plan>& params, const Work& work) {
  for_each_item<Plan, Engine>(params, work, blockIdx.x, gridDim.x, [&](const Item& item) SUBCUBER_INLINE {
    const auto* steps = Plan::tables().ops + item.ops.first;
    const int first_k = block_origin<kA>(params, Plan::tables().terms[steps[0].terms.first].source).col;
    const Coord target = block_origin<kC>(params, steps[1].target) + item.origin;
    const int end_k = min(first_k + params.block_k, params.matrices[kA].cols);
    Engine::multiply(params, Extent{item.origin, target, item.batch, first_k, end_k});
  });
}

// The one job of a split integer product: C is the sum of the blocks of the results, which lie one below the other.
template <class Plan>
SUBCUBER_DEVICE void sum_parts(const Params<Plan>& params, const Work&) {
  const Matrix &c = params.matrices[kC], &parts = params.matrices[Plan::kResults];
  const size_t count = size_t(c.rows) * c.cols * params.batch, threads = size_t(gridDim.x) * blockDim.x;
  for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += threads) {
    const int batch = i / c.cols / c.rows;
    const Coord at{int(i / c.cols % c.rows), int(i % c.cols)};
    const Cursor<Plan, Plan::kResults> first(parts, batch, at);
    typename Arithmetic<Plan>::Sum sum = 0;
    _Pragma("unroll 16") for (int row = 0; row < parts.rows; row += params.block_m) {
      Arithmetic<Plan>::add(sum, (first + Coord{row, 0}).template load<1>()[0]);
    }
    store<kC>(params, batch, at, Arithmetic<Plan>::result(sum));
  }
}

}  // namespace subcuber::small_tiles

// The classical product of complex matrices, by the tiles that the guard's repair has.
#pragma once

#include <subcuber/core/output.cuh>
#include <subcuber/guard/fma_product.cuh>
#include <subcuber/programs/items.cuh>

namespace subcuber {

template <class Product>
struct Direct : Product {
  static constexpr int kItemM = Product::kHeight, kItemN = guard::kOtherLines, kCluster = 1;
};

template <class Plan, class Engine>
SUBCUBER_DEVICE void run_direct(const Params<Plan>& params, const Work& work) {
  using Acc = typename Plan::Acc;
  for_each_item<Plan, Engine>(params, work, blockIdx.x, gridDim.x, [&](const Item& item) {
    const int rows = line_count<kA>(params) - item.origin.row;
    if (rows <= 0) return;
    const guard::LinesFrom row_at{item.origin.row};
    Acc sums[Engine::kCount];
    Engine::template multiply<kA>(params, item.batch, row_at, rows, item.origin.col, {0, params.matrices[kA].cols}, sums);
    SUBCUBER_NO_UNROLL for (int e = 0; e < Engine::kCount; ++e) {
      store_output(params, item.batch, item.origin + Engine::place_of(e), Vector<Acc, 1>{sums[e]});
    }
  });
}

}  // namespace subcuber

// The classical product of complex matrices: the guard's repair, on every row.
#pragma once

#include <subcuber/guard/repair.cuh>
#include <subcuber/programs/items.cuh>

namespace subcuber {

template <class Acc>
struct Direct {
  static constexpr int kItemM = guard::kMarkedLines<Acc>, kItemN = guard::kOtherLines, kCluster = 1;
};

template <class Plan, class Engine>
SUBCUBER_DEVICE void run_direct(const Params<Plan>& params, const Work& work) {
  __shared__ guard::RepairTiles<typename Plan::Acc> tiles;
  for_each_item<Plan, Engine>(params, work, blockIdx.x, gridDim.x, [&](const Item& item) {
    const int rows = line_count<kA>(params);
    if (item.origin.row >= rows) return;
    const auto row = [&](int number) { return min(item.origin.row + number, rows - 1); };
    const Range ks{0, params.matrices[kA].cols};
    guard::multiply_lines<kA>(params, item.batch, row, item.origin.col, ks, tiles, [&](Coord at, auto sum) {
      store_output(params, item.batch, item.origin + at, Vector<decltype(sum), 1>{sum});
    });
  });
}

}  // namespace subcuber

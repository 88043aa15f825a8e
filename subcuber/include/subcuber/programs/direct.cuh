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
    const auto row = [&](int number) { return item.origin.row + number; };
    const int rows = line_count<kA>(params) - item.origin.row;
    if (rows > 0) guard::multiply_lines<kA>(params, item.batch, row, rows, item.origin.col, tiles);
  });
}

}  // namespace subcuber

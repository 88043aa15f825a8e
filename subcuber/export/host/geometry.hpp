// A Plan at one size: block extents, grids, the workspace's regions and the kernels' arguments. Needs no CUDA.
// It follows plan/geometry.py and codegen/grids.py, and tests/export holds the two equal.
#pragma once

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdint>

#include <subcuber.h>
#include <subcuber/host/description.hpp>

namespace subcuber::host {
namespace {

constexpr long long divide_up(long long value, long long by) { return (value + by - 1) / by; }
constexpr long long round_up(long long value, long long multiple) { return divide_up(value, multiple) * multiple; }

struct Call {
  void *a, *b, *c, *workspace;
  size_t workspace_bytes;
  double alpha, beta;
};

struct Grid {
  long long ctas;
  int threads, shared_bytes;
};

// A matrix as TMA takes it: the contiguous dimension first, the batch last.
struct TensorMapShape {
  uint64_t extents[3], byte_strides[2];
};

// The problem's sizes must lie in [1, INT_MAX], and nothing but `fits` may be asked of one that does not fit.
class Geometry {
 public:
  Geometry(const Description& plan, const subcuber_problem& problem, int multiprocessors)
      : plan_(plan), problem_(problem), multiprocessors_(multiprocessors) {
    block_ = {round_up(divide_up(problem.m, plan.blocks.m), plan.granule.m),
              round_up(divide_up(problem.n, plan.blocks.n), plan.granule.n),
              round_up(divide_up(problem.k, plan.blocks.k), plan.granule.k)};
    max_ctas_ = std::max(multiprocessors * plan.ctas_per_multiprocessor / plan.cluster, 1) * plan.cluster;
  }

  // Whether the kernels' 32-bit coordinates and counts, and these 64-bit sizes, can hold it.
  bool fits() const {
    constexpr double kMostInBlocks = 0x1p44;
    const auto [m, n, k] = block_;
    if (std::max({m * plan_.blocks.m, n * plan_.blocks.n, k * plan_.blocks.k}) > INT_MAX) return false;
    if (double(std::max({m * k, k * n, m * n})) * problem_.batch > kMostInBlocks) return false;
    for (Buffer stack : {kASums, kBSums, kPartials}) {
      const auto [rows, cols] = shape(stack);
      if (std::max(rows, cols) > INT_MAX) return false;
    }
    return most_items() <= INT_MAX - max_ctas_ - plan_.job_ctas && balance_grid().ctas <= INT_MAX;
  }

  size_t workspace_bytes() const { return regions().end; }

  Grid grid(const Work& work) const {
    if (!work.programs) return {multiprocessors_ * plan_.sums_ctas_per_multiprocessor, plan_.sums_threads, 0};
    const long long for_programs = std::min(max_ctas_, tiles() * work.programs);
    const long long with_jobs = plan_.job_ctas ? for_programs + plan_.job_ctas : max_ctas_;
    return {work.groups ? with_jobs : for_programs, plan_.threads, plan_.shared_bytes};
  }

  Grid balance_grid() const {
    const long long groups = divide_up(problem_.m, plan_.balance_lines) + divide_up(problem_.n, plan_.balance_lines);
    return {plan_.scaling ? groups * problem_.batch : 0, plan_.balance_threads, 0};
  }

  // All but the tensor maps, which only the driver can encode.
  Params params(const Call& call) const {
    const Regions offsets = regions();
    const auto address = [&](long long at) { return at < 0 ? nullptr : static_cast<char*>(call.workspace) + at; };
    Params params{};
    params.matrices[kA] = matrix(kA, call.a);
    params.matrices[kB] = matrix(kB, call.b);
    params.addend = params.matrices[kC] = matrix(kC, call.c);
    for (int i = 0; i < plan_.stack_count; ++i) {
      params.matrices[plan_.stack_order[i]] = matrix(plan_.stack_order[i], address(offsets.stacks[i]));
    }
    params.cta_slots = address(offsets.cta_slots);
    params.tile_slots = address(offsets.tile_slots);
    params.exponents = reinterpret_cast<int*>(address(offsets.exponents));
    params.alpha = call.alpha, params.beta = call.beta;
    params.block_m = block_.m, params.block_n = block_.n, params.block_k = block_.k, params.batch = problem_.batch;
    params.band = band();
    return params;
  }

  TensorMapShape tensor_map_shape(Buffer buffer) const {
    const Matrix view = matrix(buffer, nullptr);
    const bool by_rows = plan_.buffers[buffer].layout == Layout::kRow;
    const uint64_t length = by_rows ? view.cols : view.rows, lines = by_rows ? view.rows : view.cols;
    const uint64_t pitch = by_rows ? view.row_stride : view.col_stride, bytes = plan_.buffers[buffer].element_bytes;
    return {{length, lines, uint64_t(view.batch_stride ? problem_.batch : 1)},
            {pitch * bytes, (view.batch_stride ? view.batch_stride : pitch) * bytes}};
  }

 private:
  // Offsets in the workspace; -1 for an empty region.
  struct Regions {
    long long stacks[3], cta_slots, tile_slots, exponents, end;
  };

  struct Shape {
    long long rows, cols;
  };

  long long tiles() const { return block_.m / plan_.item.m * (block_.n / plan_.item.n) * problem_.batch; }

  long long most_items() const {
    int programs = 0;
    for (int i = 0; i < plan_.launch_count; ++i) programs = std::max(programs, plan_.launches[i].work.programs);
    return tiles() * programs;
  }

  // A half rounds to the even neighbour, as in Python.
  int band() const {
    return std::max(std::lrint(std::sqrt(double(max_ctas_ * plan_.item.n) / plan_.item.m) / plan_.cluster), 1L);
  }

  Shape shape(Buffer buffer) const {
    const bool is_stack = buffer >= kASums;
    const Extents of = is_stack ? block_ : Extents{problem_.m, problem_.n, problem_.k};
    const Shape shapes[] = {{of.m, of.k}, {of.k, of.n}, {of.m, of.n}};
    Shape shape = shapes[buffer % 3];
    const BufferKind& kind = plan_.buffers[buffer];
    if (is_stack) (kind.layout == Layout::kCol ? shape.cols : shape.rows) *= kind.stacked_blocks;
    return shape;
  }

  Matrix matrix(Buffer buffer, void* data) const {
    const auto [rows, cols] = shape(buffer);
    const subcuber_strides operands[] = {problem_.a, problem_.b, problem_.c};
    subcuber_strides strides = operands[buffer % 3];
    if (buffer >= kASums) {
      const bool by_cols = plan_.buffers[buffer].layout == Layout::kCol;
      // The sums of a matrix that the batch shares are made once.
      strides = {by_cols ? 1 : cols, by_cols ? rows : 1, strides.batch ? rows * cols : 0};
    }
    return {data, strides.row, strides.col, strides.batch, int(rows), int(cols)};
  }

  Regions regions() const {
    Regions regions{};
    const auto take = [&](long long bytes) {
      if (!bytes) return -1LL;
      const long long offset = round_up(regions.end, plan_.region_alignment);
      regions.end = offset + bytes;
      return offset;
    };
    for (int i = 0; i < plan_.stack_count; ++i) {
      const Matrix stack = matrix(plan_.stack_order[i], nullptr);
      const long long elements = (stack.batch_stride ? problem_.batch : 1) * stack.rows * stack.cols;
      regions.stacks[i] = take(elements * plan_.buffers[plan_.stack_order[i]].element_bytes);
    }
    regions.cta_slots = take(plan_.cta_slots * std::min(max_ctas_, most_items()) * plan_.slot_bytes);
    regions.tile_slots = take(plan_.tile_slots * tiles() * plan_.slot_bytes);
    regions.exponents = take(plan_.scaling ? sizeof(int) * (problem_.m + problem_.n) * problem_.batch : 0);
    return regions;
  }

  const Description& plan_;
  subcuber_problem problem_;
  int multiprocessors_;
  Extents block_;
  long long max_ctas_;
};

}  // namespace
}  // namespace subcuber::host

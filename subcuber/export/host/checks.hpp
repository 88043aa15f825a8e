// Refuses the arguments that an exported kernel cannot take. Needs no CUDA.
#pragma once

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <utility>

#include <subcuber/host/arguments.hpp>
#include <subcuber/host/scalars.hpp>

namespace subcuber::host {
namespace {

constexpr int kAlignment = 16;  // bytes

// With one product, the batch strides mean nothing.
inline subcuber_problem normalized(subcuber_problem problem) {
  if (problem.batch == 1) problem.a.batch = problem.b.batch = problem.c.batch = 0;
  return problem;
}

inline bool is_empty(const subcuber_problem& problem) { return !problem.m || !problem.n || !problem.batch; }

// As `Strides.layout` in spec/problem.py.
inline bool has_layout(Layout layout, int element_bytes, int64_t rows, int64_t cols, subcuber_strides strides) {
  if (layout == Layout::kAny) return true;
  if (layout == Layout::kCol) std::swap(rows, cols), std::swap(strides.row, strides.col);
  const int vector = kAlignment / element_bytes;
  return strides.col == 1 && cols <= strides.row && strides.batch >= 0 &&
         cols % vector == 0 && strides.row % vector == 0 && strides.batch % vector == 0;
}

// Unless each stride steps over all that the smaller ones reach, two elements may share an address.
inline bool may_overlap_itself(const subcuber_problem& problem) {
  const auto axis = [](int64_t stride, int64_t extent) { return std::pair(std::fabs(double(stride)), extent); };
  std::array axes{axis(problem.c.row, problem.m), axis(problem.c.col, problem.n), axis(problem.c.batch, problem.batch)};
  std::sort(axes.begin(), axes.end());
  double reach = 0;
  for (const auto& [stride, extent] : axes) {
    if (extent > 1 && stride <= reach) return true;
    reach += stride * (extent - 1);
  }
  return false;
}

inline bool are_transposed(subcuber_strides a, subcuber_strides b) {
  return a.row == b.col && a.col == b.row && a.batch == b.batch;
}

template <class Description>
int check_problem(const subcuber_problem& problem) {
  for (int64_t extent : {problem.m, problem.n, problem.k, problem.batch}) {
    if (extent < 0 || extent > INT_MAX) return SUBCUBER_BAD_ARGUMENT;
  }
  if (Description::kIsGram && problem.m != problem.n) return SUBCUBER_BAD_ARGUMENT;
  if (is_empty(problem)) return SUBCUBER_OK;
  if (Description::kIsGram && problem.k && !are_transposed(problem.a, problem.b)) return SUBCUBER_BAD_LAYOUT;
  const auto takes = [](Base matrix, int64_t rows, int64_t cols, subcuber_strides strides) {
    return has_layout(Description::kLayouts[int(matrix)], Description::kElementBytes, rows, cols, strides);
  };
  const bool takes_c = takes(Base::kC, problem.m, problem.n, problem.c) && !may_overlap_itself(problem);
  const bool takes_a_and_b =
      !problem.k || (takes(Base::kA, problem.m, problem.k, problem.a) && takes(Base::kB, problem.k, problem.n, problem.b));
  return takes_c && takes_a_and_b ? SUBCUBER_OK : SUBCUBER_BAD_LAYOUT;
}

inline bool is_aligned(const void* address, int bytes) { return reinterpret_cast<uintptr_t>(address) % bytes == 0; }

template <class Description>
int check_addresses(const subcuber_problem& problem, const CallArguments& call) {
  const void* addresses[] = {call.a, call.b, call.c};
  const bool reads_a_and_b = !only_scales<Description>(problem, call);
  if (Description::kIsGram && reads_a_and_b && call.a != call.b) return SUBCUBER_BAD_ARGUMENT;
  for (int matrix = reads_a_and_b ? 0 : int(Base::kC); matrix <= int(Base::kC); ++matrix) {
    if (!addresses[matrix]) return SUBCUBER_BAD_ARGUMENT;
    const int alignment = Description::kLayouts[matrix] == Layout::kAny ? Description::kElementBytes : kAlignment;
    if (!is_aligned(addresses[matrix], alignment)) return SUBCUBER_BAD_LAYOUT;
  }
  return SUBCUBER_OK;
}

template <class Description>
int check_cut(const Cut<Description>& cut) {
  return cut.serves() ? SUBCUBER_OK : cut.sizing.fits ? SUBCUBER_BAD_WORKSPACE : SUBCUBER_BAD_ARGUMENT;
}

inline int check_workspace(Wide needed, const CallArguments& call) {
  const bool serves = call.workspace && is_aligned(call.workspace, kAlignment) && Wide(call.workspace_bytes) >= needed;
  return !needed || serves ? SUBCUBER_OK : SUBCUBER_BAD_WORKSPACE;
}

}  // namespace
}  // namespace subcuber::host

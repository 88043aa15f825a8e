// Refuses the arguments that an exported kernel cannot take. Needs no CUDA.
#pragma once

#include <array>
#include <utility>

#include <subcuber/host/geometry.hpp>

namespace subcuber::host {
namespace {

constexpr int kAlignment = 16;  // bytes

// With one product, the batch strides mean nothing.
inline subcuber_problem normalized(subcuber_problem problem) {
  if (problem.batch == 1) problem.a.batch = problem.b.batch = problem.c.batch = 0;
  return problem;
}

inline bool is_empty(const subcuber_problem& problem) { return !problem.m || !problem.n || !problem.batch; }

// As `Strides.layout` in plan/problem.py.
inline bool has_layout(const BufferKind& kind, int64_t rows, int64_t cols, subcuber_strides strides) {
  if (kind.layout == Layout::kAny) return true;
  if (kind.layout == Layout::kCol) std::swap(rows, cols), std::swap(strides.row, strides.col);
  const int vector = kAlignment / kind.element_bytes;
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

inline int check_problem(const Description& plan, const subcuber_problem& problem) {
  for (int64_t extent : {problem.m, problem.n, problem.k, problem.batch}) {
    if (extent < 0 || extent > INT_MAX) return SUBCUBER_BAD_ARGUMENT;
  }
  if (is_empty(problem)) return SUBCUBER_OK;
  const bool takes_c = has_layout(plan.buffers[kC], problem.m, problem.n, problem.c) && !may_overlap_itself(problem);
  const bool takes_a_and_b = !problem.k || (has_layout(plan.buffers[kA], problem.m, problem.k, problem.a) &&
                                            has_layout(plan.buffers[kB], problem.k, problem.n, problem.b));
  return takes_c && takes_a_and_b ? SUBCUBER_OK : SUBCUBER_BAD_LAYOUT;
}

inline bool is_aligned(const void* address, int bytes) { return reinterpret_cast<uintptr_t>(address) % bytes == 0; }

// With k = 0, A and B are never read.
inline int check_addresses(const Description& plan, const subcuber_problem& problem, const Call& call) {
  const void* addresses[] = {call.a, call.b, call.c};
  for (int buffer = problem.k ? kA : kC; buffer <= kC; ++buffer) {
    const BufferKind& kind = plan.buffers[buffer];
    if (!addresses[buffer]) return SUBCUBER_BAD_ARGUMENT;
    const int alignment = kind.layout == Layout::kAny ? kind.element_bytes : kAlignment;
    if (!is_aligned(addresses[buffer], alignment)) return SUBCUBER_BAD_LAYOUT;
  }
  return SUBCUBER_OK;
}

inline int check_workspace(const Geometry& geometry, const Call& call) {
  if (!geometry.fits()) return SUBCUBER_BAD_ARGUMENT;
  const size_t needed = geometry.workspace_bytes();
  const bool serves = call.workspace && is_aligned(call.workspace, kAlignment) && call.workspace_bytes >= needed;
  return !needed || serves ? SUBCUBER_OK : SUBCUBER_BAD_WORKSPACE;
}

}  // namespace
}  // namespace subcuber::host

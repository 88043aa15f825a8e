// Turns a Description's numbers into panels and kernel arguments. Needs no CUDA.
#pragma once

#include <subcuber/host/description.hpp>

namespace subcuber::host {
namespace {

inline subcuber_problem resized(subcuber_problem problem, Extents extents) {
  problem.m = extents.m, problem.n = extents.n, problem.batch = extents.batch;
  return problem;
}

// A product and the size of the panels that it is computed in. Usually there is one, which is all of it.
template <class Description>
struct Cut {
  subcuber_problem whole, size;
  int multiprocessors;
  Sizing sizing;

  Cut(const subcuber_problem& problem, int multiprocessors)
      : whole(problem), size(problem), multiprocessors(multiprocessors), sizing(Description::sizing(size, multiprocessors)) {
    while (!serves()) {
      const subcuber_problem smaller = resized(size, Description::halved(size));
      if (std::tie(smaller.m, smaller.n, smaller.batch) == std::tie(size.m, size.n, size.batch)) break;
      sizing = Description::sizing(size = smaller, multiprocessors);
    }
  }

  bool serves() const { return sizing.fits && sizing.workspace_bytes <= Description::kMaxWorkspace; }

  // Calls `visit(sizing, call)` for each panel, until one gives a status other than 0.
  template <class Visit>
  int for_each_panel(const CallArguments& call, Visit visit) const {
    const Wide count = Description::panel_count(whole, size);
    for (Wide number = 0; number < count; ++number) {
      const auto [extents, offsets] = Description::panel_at(whole, size, number);
      const auto moved = [](void* address, Wide offset) {
        return static_cast<char*>(address) + static_cast<long long>(offset) * Description::kElementBytes;
      };
      CallArguments own = call;
      own.a = moved(call.a, offsets[0]), own.b = moved(call.b, offsets[1]), own.c = moved(call.c, offsets[2]);
      const int status = visit(count == 1 ? sizing : Description::sizing(resized(whole, extents), multiprocessors), own);
      if (status) return status;
    }
    return 0;
  }
};

// All but the tensor maps, which only the driver can encode.
template <class Part>
typename Part::Params params_of(const Part& part, const Sizes& sizes, const CallArguments& call) {
  void* const bases[] = {call.a, call.b, call.c, call.workspace};
  typename Part::Params params{};
  for (size_t i = 0; i < part.bases.size(); ++i) {
    const auto [offset, row, col, batch, rows, cols] = sizes.matrices[i];
    void* data = static_cast<char*>(bases[int(part.bases[i])]) + size_t(offset);
    params.matrices[i] = {data, int64_t(row), int64_t(col), int64_t(batch), int(rows), int(cols)};
  }
  const Matrix& c = params.matrices[int(Base::kC)];
  params.addend = call.bias ? Matrix{call.bias, 0, 1, 0, c.rows, c.cols} : c;
  params.alpha = call.alpha, params.beta = call.beta;
  int* const scalars[] = {&params.block_m, &params.block_n, &params.block_k, &params.batch, &params.raster_rows,
                          &params.flags};
  for (size_t i = 0; i < sizes.scalars.size(); ++i) *scalars[i] = int(sizes.scalars[i]);
  return params;
}

}  // namespace
}  // namespace subcuber::host

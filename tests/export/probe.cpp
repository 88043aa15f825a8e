// Shows a test what the launcher would do, with no CUDA. The test writes plans.inc, which defines kPlans.
#include <cstring>

#include <subcuber/host/checks.hpp>
#include <subcuber/host/streams.cuh>

#include "plans.inc"

using namespace subcuber;
using namespace subcuber::host;

extern "C" int check(int plan, const subcuber_problem* problem, const Call* call) {
  if (const int status = check_problem(*kPlans[plan], *problem)) return status;
  if (is_empty(*problem)) return SUBCUBER_OK;
  if (const int status = check_addresses(*kPlans[plan], *problem, *call)) return status;
  return problem->k ? check_workspace(Geometry(*kPlans[plan], *problem, 132), *call) : SUBCUBER_OK;
}

// Returns how many numbers it wrote.
extern "C" int describe(int number, const subcuber_problem* problem, int multiprocessors, const Call* call,
                        void* params, long long* numbers) {
  const Description& plan = *kPlans[number];
  const Geometry geometry(plan, normalized(*problem), multiprocessors);
  const Params filled = geometry.params(*call);
  std::memcpy(params, &filled, sizeof(filled));

  int count = 0;
  const auto put = [&](auto... values) { ((numbers[count++] = values), ...); };
  put(geometry.workspace_bytes(), sizeof(Params));
  if (plan.scaling) put(geometry.balance_grid().ctas, geometry.balance_grid().threads);
  for (int i = 0; i < plan.launch_count; ++i) {
    const Work& work = plan.launches[i].work;
    const Grid grid = geometry.grid(work);
    put(work.first_program, work.programs, work.first_group, work.groups, grid.ctas, grid.threads, grid.shared_bytes);
  }
  for (int buffer = 0; buffer < kBuffers; ++buffer) {
    const auto& [layout, bytes, blocks, box] = plan.buffers[buffer];
    if (!box.length) continue;
    const auto [extents, strides] = geometry.tensor_map_shape(Buffer(buffer));
    put(buffer, bytes, extents[0], extents[1], extents[2], strides[0], strides[1], box.length, box.lines, box.swizzled);
  }
  return count;
}

extern "C" const char* order(int plan) {
  trace.clear();
  int number = 0;
  run_in_order(*kPlans[plan], 0, 0, [&](const Work&, cudaStream_t stream) { return note("launch", stream, number++); });
  return trace.c_str();
}

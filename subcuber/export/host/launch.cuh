// The bodies of an export's two C functions.
#pragma once

#include <cuda.h>

#include <cstring>

#include <subcuber/host/checks.hpp>
#include <subcuber/host/streams.cuh>

namespace subcuber::host {
namespace {

// Null where the Plan has no such kernel.
struct Functions {
  void (*products)(Params, Work) = nullptr;
  void (*sums)(Params, Work) = nullptr;
  void (*balance)(Params) = nullptr;
};

struct Device {
  int ordinal, multiprocessors;

  int find_current() {
    SUBCUBER_TRY(cudaGetDevice(&ordinal));
    return cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, ordinal);
  }
};

template <class... Arguments>
int start(void (*function)(Arguments...), Grid grid, cudaStream_t stream, const Arguments&... arguments) {
  void* addresses[] = {const_cast<Arguments*>(&arguments)...};
  return cudaLaunchKernel(reinterpret_cast<const void*>(function), dim3(grid.ctas), dim3(grid.threads), addresses,
                          grid.shared_bytes, stream);
}

// The driver's function comes through the runtime, so that a program links and starts where there is no driver.
inline int encode_tensor_map(const BufferKind& kind, const TensorMapShape& shape, void* data, TensorMap& map) {
  constexpr int kFirstVersion = 12000;
  void* encode = nullptr;
  SUBCUBER_TRY(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, kFirstVersion, cudaEnableDefault));
  if (!encode) return cudaErrorCallRequiresNewerDriver;
  const CUtensorMapDataType type = kind.element_bytes == 2   ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                   : kind.element_bytes == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                                                             : CU_TENSOR_MAP_DATA_TYPE_UINT64;
  const cuuint32_t box[] = {kind.box.length, kind.box.lines, 1}, steps[] = {1, 1, 1};
  CUtensorMap encoded;
  const CUresult status = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(
      &encoded, type, 3, data, shape.extents, shape.byte_strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
      kind.box.swizzled ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) return cudaErrorInvalidValue;
  std::memcpy(&map, &encoded, sizeof(map));
  return cudaSuccess;
}

// All that is left to do when k = 0, where A and B have no tensor map.
template <class Element, class Acc>
__global__ void scale_c(const subcuber_problem problem, void* c, Acc beta) {
  const int64_t m = problem.m, n = problem.n, step = int64_t(gridDim.x) * blockDim.x;
  for (int64_t batch = 0; batch < problem.batch; ++batch) {
    for (int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < m * n; i += step) {
      const int64_t offset = batch * problem.c.batch + i / n * problem.c.row + i % n * problem.c.col;
      Element& value = static_cast<Element*>(c)[offset];
      value = Element(beta == 0 ? Acc(0) : beta * Acc(value));
    }
  }
}

inline int workspace_size(const Description& plan, const subcuber_problem* given, size_t* bytes) {
  if (!given || !bytes) return SUBCUBER_BAD_ARGUMENT;
  const subcuber_problem problem = normalized(*given);
  SUBCUBER_TRY(check_problem(plan, problem));
  *bytes = 0;
  if (is_empty(problem) || !problem.k) return SUBCUBER_OK;
  Device device;
  SUBCUBER_TRY(device.find_current());
  const Geometry geometry(plan, problem, device.multiprocessors);
  if (!geometry.fits()) return SUBCUBER_BAD_ARGUMENT;
  *bytes = geometry.workspace_bytes();
  return SUBCUBER_OK;
}

template <class Element, class Acc>
int launch(const Description& plan, Functions functions, const subcuber_problem* given, const Call& call,
           cudaStream_t stream) {
  if (!given) return SUBCUBER_BAD_ARGUMENT;
  const subcuber_problem problem = normalized(*given);
  SUBCUBER_TRY(check_problem(plan, problem));
  if (is_empty(problem)) return SUBCUBER_OK;
  SUBCUBER_TRY(check_addresses(plan, problem, call));
  Device device;
  SUBCUBER_TRY(device.find_current());
  if (!problem.k) {
    const Grid grid{device.multiprocessors * plan.sums_ctas_per_multiprocessor, plan.sums_threads, 0};
    return start(scale_c<Element, Acc>, grid, stream, problem, call.c, Acc(call.beta));
  }
  const Geometry geometry(plan, problem, device.multiprocessors);
  SUBCUBER_TRY(check_workspace(geometry, call));

  // This also fails on a card that the kernel was not built for, and makes the context current for the driver.
  const cudaFuncAttribute shared_limit = cudaFuncAttributeMaxDynamicSharedMemorySize;
  SUBCUBER_TRY(cudaFuncSetAttribute(functions.products, shared_limit, plan.shared_bytes));
  Params params = geometry.params(call);
  for (Buffer buffer : {kA, kB, kC, kASums, kBSums}) {
    if (!plan.buffers[buffer].box.length) continue;
    const TensorMapShape shape = geometry.tensor_map_shape(buffer);
    SUBCUBER_TRY(encode_tensor_map(plan.buffers[buffer], shape, params.matrices[buffer].data, params.maps[buffer]));
  }
  if (plan.scaling) SUBCUBER_TRY(start(functions.balance, geometry.balance_grid(), stream, params));
  return run_in_order(plan, device.ordinal, stream, [&](const Work& work, cudaStream_t on) {
    return start(work.programs ? functions.products : functions.sums, geometry.grid(work), on, params, work);
  });
}

}  // namespace
}  // namespace subcuber::host

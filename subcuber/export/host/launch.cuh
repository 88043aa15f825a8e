// The bodies of an export's two C functions.
#pragma once

#include <cuda_runtime.h>

#include <subcuber/host/checks.hpp>
#include <subcuber/host/enqueue.hpp>
#include <subcuber/host/scale.cuh>

namespace subcuber::host {
namespace {

using Functions = const void* const*;  // of one part, as its Enqueues number them

inline int find_current(Device& device) {
  SUBCUBER_TRY(cudaGetDevice(&device.ordinal));
  return cudaDeviceGetAttribute(&device.multiprocessors, cudaDevAttrMultiProcessorCount, device.ordinal);
}

template <class... Arguments>
int start(const void* function, int ctas, int threads, int shared_bytes, cudaStream_t stream, bool uses_pdl,
          const Arguments&... arguments) {
  void* addresses[] = {const_cast<Arguments*>(&arguments)...};
  cudaLaunchAttribute pdl{};
  pdl.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  pdl.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(ctas), dim3(threads), size_t(shared_bytes), stream, &pdl, uses_pdl ? 1u : 0u};
  return cudaLaunchKernelExC(&config, function, addresses);
}

struct RuntimeApi {
  static int create(cudaStream_t& stream) { return cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking); }
  static int create(cudaEvent_t& event) { return cudaEventCreateWithFlags(&event, cudaEventDisableTiming); }
  static void destroy(cudaStream_t stream) { cudaStreamDestroy(stream); }
  static void destroy(cudaEvent_t event) { cudaEventDestroy(event); }
  static int record(cudaEvent_t event, cudaStream_t stream) { return cudaEventRecord(event, stream); }
  static int wait(cudaStream_t stream, cudaEvent_t event) { return cudaStreamWaitEvent(stream, event, 0); }
  static int allow_shared_bytes(const void* function, int bytes) {
    return cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  }
  static int resident_ctas(int& ctas, const void* function, const Enqueue& each) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(&ctas, function, each.threads, each.shared_bytes);
  }
  // It comes through the runtime, so that a program links and starts where there is no driver.
  static int find_in_driver(const char* name, void*& function) {
    SUBCUBER_TRY(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
    return function ? cudaSuccess : cudaErrorCallRequiresNewerDriver;
  }
  template <class Params>
  static int launch(const void* function, int ctas, const Enqueue& each, cudaStream_t stream, bool uses_pdl,
                    const Params& params) {
    return start(function, ctas, each.threads, each.shared_bytes, stream, uses_pdl, params, each.work);
  }
};

template <class Description>
int workspace_size(const subcuber_problem* given, size_t* bytes) {
  if (!given || !bytes) return SUBCUBER_BAD_ARGUMENT;
  const subcuber_problem problem = normalized(*given);
  SUBCUBER_TRY(check_problem<Description>(problem));
  *bytes = 0;
  if (is_empty(problem) || !problem.k) return SUBCUBER_OK;
  Device device;
  SUBCUBER_TRY(find_current(device));
  const Cut<Description> cut(problem, device.multiprocessors);
  SUBCUBER_TRY(check_cut(cut));
  *bytes = size_t(cut.sizing.workspace_bytes);
  return SUBCUBER_OK;
}

// `functions` has an entry for each of the Description's parts.
template <class Description, class Element, class Acc>
int launch(const Functions* functions, const subcuber_problem* given, const CallArguments& call, cudaStream_t stream) {
  if (!given) return SUBCUBER_BAD_ARGUMENT;
  const subcuber_problem problem = normalized(*given);
  SUBCUBER_TRY(check_problem<Description>(problem));
  if (is_empty(problem)) return SUBCUBER_OK;
  SUBCUBER_TRY(check_addresses<Description>(problem, call));
  Device device;
  SUBCUBER_TRY(find_current(device));
  if (only_scales<Description>(problem, call)) {
    const void* function = reinterpret_cast<const void*>(scale_c<Description, Element, Acc>);
    return start(function, device.multiprocessors, 1024, 0, stream, false, problem, call.c, call.beta);
  }
  const Cut<Description> cut(problem, device.multiprocessors);
  SUBCUBER_TRY(check_cut(cut));
  SUBCUBER_TRY(check_workspace(cut.sizing.workspace_bytes, call));
  return cut.for_each_panel(call, [&](const Sizing& sizing, const CallArguments& own) {
    int number = 0, status = 0;
    const auto run = [&](const auto& part) {
      if (!status) status = run_part<RuntimeApi>(part, functions[number], sizing.parts[number], own, device, stream);
      ++number;
    };
    std::apply([&](const auto&... parts) { (run(parts), ...); }, Description::parts());
    return status;
  });
}

}  // namespace
}  // namespace subcuber::host

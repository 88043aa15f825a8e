// The CUDA driver. It is looked up and not linked, since this library is also loaded by processes that use no GPU.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include "product.hpp"

#define SUBCUBER_DRIVER_FUNCTIONS(EACH)                                                                              \
  EACH(cuCtxGetCurrent) EACH(cuCtxGetDevice) EACH(cuCtxGetId) EACH(cuCtxPopCurrent) EACH(cuCtxPushCurrent)           \
  EACH(cuDeviceGetAttribute) EACH(cuDeviceGetName) EACH(cuEventCreate) EACH(cuEventDestroy) EACH(cuEventRecord)      \
  EACH(cuFuncSetAttribute) EACH(cuGraphRetainUserObject) EACH(cuLaunchKernelEx) EACH(cuMemAlloc)                     \
  EACH(cuMemAllocFromPoolAsync) EACH(cuMemFree) EACH(cuMemFreeAsync) EACH(cuMemGetInfo) EACH(cuMemPoolCreate)        \
  EACH(cuMemPoolGetAttribute) EACH(cuMemPoolSetAttribute) EACH(cuMemPoolTrimTo) EACH(cuModuleGetFunction)            \
  EACH(cuModuleLoadData) EACH(cuOccupancyMaxActiveBlocksPerMultiprocessor) EACH(cuPointerGetAttribute)               \
  EACH(cuStreamCreate) EACH(cuStreamDestroy) EACH(cuStreamGetCtx) EACH(cuStreamWaitEvent)                            \
  EACH(cuThreadExchangeStreamCaptureMode) EACH(cuUserObjectCreate) EACH(cuUserObjectRelease)                         \
  EACH(cuEventQuery) EACH(cuEventSynchronize) EACH(cuMemHostGetDevicePointer) EACH(cuMemHostRegister)

// cuda.h's macros add a version to some names, and they have done so by the time that one gets here.
#define SUBCUBER_QUOTED(name) #name

namespace subcuber::blas {
namespace {

struct Driver {
  void* const library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  bool is_complete = library;

#define SUBCUBER_MEMBER(name) decltype(&::name) const name = find<decltype(&::name)>(SUBCUBER_QUOTED(name));
  SUBCUBER_DRIVER_FUNCTIONS(SUBCUBER_MEMBER)
#undef SUBCUBER_MEMBER

  // Its name stands for other arguments in CUDA 13's header than in CUDA 12's.
  using GetCapture = CUresult (*)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, void*, size_t*);
  const GetCapture get_capture = find<GetCapture>("cuStreamGetCaptureInfo_v2");

  // Our own calls bypass allocators.hpp.
  template <class Function>
  Function find(const char* name) {
    void* const function = is_complete ? unbound(dlsym(library, name)) : nullptr;
    is_complete = function;
    return reinterpret_cast<Function>(function);
  }
};

const Driver& driver() {
  static const Driver loaded;
  return loaded;
}

// Where one call runs.
struct Queue {
  unsigned long long context_id;  // unlike its handle, never that of a destroyed context
  CUdevice device;
  CUstream stream;
  CUgraph graph;  // that the stream is capturing, or null
  cuuint64_t capture_id;
};

Reason find_queue(cudaStream_t stream, Queue& queue) {
  if (!driver().is_complete) return "the NVIDIA driver is too old";
  CUcontext context, owner;
  if (driver().cuCtxGetCurrent(&context) || !context) return "the thread has no CUDA context yet";
  queue.stream = stream ? stream : CU_STREAM_LEGACY;
  CUstreamCaptureStatus capture;
  if (driver().cuCtxGetId(context, &queue.context_id) || driver().cuCtxGetDevice(&queue.device) ||
      driver().get_capture(queue.stream, &capture, &queue.capture_id, &queue.graph, nullptr, nullptr) ||
      capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
    return "the driver refuses the stream";
  }
  if (capture == CU_STREAM_CAPTURE_STATUS_NONE) queue.graph = nullptr;
  const bool is_foreign = driver().cuStreamGetCtx(queue.stream, &owner) || owner != context;
  return is_foreign ? "the stream belongs to another context than the thread's" : nullptr;
}

// While any thread captures a graph, CUDA would otherwise fail the calls that allocate, and the capture with them.
class RelaxedCapture {
 public:
  RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace
}  // namespace subcuber::blas

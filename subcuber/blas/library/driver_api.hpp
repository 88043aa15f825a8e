// The launcher's way to CUDA, by the driver: the program's own runtime may be static, or of another version.
#pragma once

#include <subcuber/host/enqueue.hpp>

#include "driver.hpp"

namespace subcuber::blas {
namespace {

// The launcher fills in Params with room for any Plan's buffers. A kernel's own have room for no more than its own.
constexpr int kMostBuffers = 64;
using RoomyParams = Arguments<kMostBuffers, kMostBuffers>;

struct Function {
  CUfunction handle;
  size_t tensor_maps, buffers;
};

thread_local int64_t launches_made = 0;

struct DriverApi {
  static int create(CUstream& stream) { return driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING); }
  static int create(CUevent& event) { return driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING); }
  static void destroy(CUstream stream) { driver().cuStreamDestroy(stream); }
  static void destroy(CUevent event) { driver().cuEventDestroy(event); }
  static int record(CUevent event, CUstream stream) { return driver().cuEventRecord(event, stream); }
  static int wait(CUstream stream, CUevent event) { return driver().cuStreamWaitEvent(stream, event, 0); }
  static int allow_shared_bytes(const Function& function, int bytes) {
    return driver().cuFuncSetAttribute(function.handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
  }
  static int resident_ctas(int& ctas, const Function& function, const host::Enqueue& each) {
    return driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(&ctas, function.handle, each.threads, each.shared_bytes);
  }
  // A name with no suffix is a function's first version.
  static int find_in_driver(const char* name, void*& function) {
    return (function = dlsym(driver().library, name)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
  }

  static int launch(const Function& function, int ctas, const host::Enqueue& each, CUstream stream, bool uses_pdl,
                    const RoomyParams& params) {
    RoomyParams own;
    void* end = mempcpy(own.maps, params.maps, function.tensor_maps * sizeof(TensorMap));
    end = mempcpy(end, params.matrices, function.buffers * sizeof(Matrix));
    constexpr size_t kRest = offsetof(RoomyParams, addend);
    std::memcpy(end, reinterpret_cast<const char*>(&params) + kRest, sizeof(params) - kRest);
    void* arguments[] = {&own, const_cast<Work*>(&each.work)};
    CUlaunchAttribute pdl{};
    pdl.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, pdl.value.programmaticStreamSerializationAllowed = 1;
    const unsigned threads = each.threads, shared_bytes = each.shared_bytes;
    const CUlaunchConfig config{unsigned(ctas), 1, 1, threads, 1, 1, shared_bytes, stream, &pdl, uses_pdl};
    const CUresult status = driver().cuLaunchKernelEx(&config, function.handle, arguments, nullptr);
    launches_made += status == CUDA_SUCCESS;
    return status;
  }
};

}  // namespace
}  // namespace subcuber::blas

// Enqueues the launches of one source file. `Api` is how CUDA is reached: by its runtime in an export, and by its driver
// in `subcuber run`. The two number their errors alike, and share the types of streams and events.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <cstring>
#include <map>

#include <subcuber/host/arguments.hpp>

#define SUBCUBER_TRY(call)                          \
  do {                                              \
    if (const int failure = (call)) return failure; \
  } while (false)

namespace subcuber::host {
namespace {

struct Device {
  int ordinal, multiprocessors;
};

template <class Api>
struct Pool {
  std::vector<CUstream> streams;  // beside the caller's
  std::vector<CUevent> events;

  int make_room(int stream_number, int event_number) {
    for (CUstream stream; int(streams.size()) < stream_number; streams.push_back(stream)) SUBCUBER_TRY(Api::create(stream));
    for (CUevent event; int(events.size()) <= event_number; events.push_back(event)) SUBCUBER_TRY(Api::create(event));
    return 0;
  }

  ~Pool() {
    for (CUstream stream : streams) Api::destroy(stream);
    for (CUevent event : events) Api::destroy(event);
  }
};

// Each thread has its own, so that one thread's graph capture never takes in another's work. An exit handler runs after its
// thread's destructors, and then gets a new one.
template <class Api>
Pool<Api>& pool_of_thread(int ordinal) {
  thread_local std::map<int, Pool<Api>>* pools = nullptr;
  thread_local struct Owner {
    ~Owner() { delete pools, pools = nullptr; }
  } owner;
  if (!pools) pools = new std::map<int, Pool<Api>>;
  return (*pools)[ordinal];
}

template <class Api>
int encode_tensor_map(const TensorMapKind& kind, const std::array<Wide, 5>& shape, void* data, TensorMap& map) {
  void* encode = nullptr;
  SUBCUBER_TRY(Api::find_in_driver("cuTensorMapEncodeTiled", encode));
  const CUtensorMapDataType type = kind.element_bytes == 2   ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                   : kind.element_bytes == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                                                             : CU_TENSOR_MAP_DATA_TYPE_UINT64;
  const cuuint32_t box[] = {kind.length, kind.lines, 1}, steps[] = {1, 1, 1};
  cuuint64_t numbers[5];
  std::copy(shape.begin(), shape.end(), numbers);
  CUtensorMap encoded;
  const CUresult status = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(
      &encoded, type, 3, data, numbers, numbers + 3, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
      kind.swizzled ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(&map, &encoded, sizeof(map));
  return 0;
}

// `functions` are numbered as in the Part's Enqueues.
template <class Api, class Part, class Functions>
int run_part(const Part& part, const Functions& functions, const Sizes& sizes, const CallArguments& call, Device device,
             CUstream callers_stream) {
  Pool<Api>& pool = pool_of_thread<Api>(device.ordinal);
  auto params = params_of(part, sizes, call);
  std::vector<int> ctas(sizes.ctas.begin(), sizes.ctas.end());
  for (size_t i = 0; i < ctas.size(); ++i) {
    const Enqueue& each = part.enqueues[i];
    // This also fails on a card that the kernel was not built for, and makes the context current for the driver.
    SUBCUBER_TRY(Api::allow_shared_bytes(functions[each.function], each.shared_bytes));
    SUBCUBER_TRY(pool.make_room(each.stream, std::max(each.event, part.start_event)));
    if (ctas[i] != kFillsDevice) continue;
    SUBCUBER_TRY(Api::resident_ctas(ctas[i], functions[each.function], each));
    ctas[i] = std::max(ctas[i], 1) * device.multiprocessors;
  }
  for (size_t i = 0; i < part.tensor_maps.size(); ++i) {
    const TensorMapKind& kind = part.tensor_maps[i];
    SUBCUBER_TRY(
        encode_tensor_map<Api>(kind, sizes.tensor_maps[i], params.matrices[kind.buffer].data, params.maps[kind.buffer]));
  }
  if (part.start_event != kNoEvent) SUBCUBER_TRY(Api::record(pool.events[part.start_event], callers_stream));
  for (size_t i = 0; i < ctas.size(); ++i) {
    const Enqueue& each = part.enqueues[i];
    const CUstream stream = each.stream ? pool.streams[each.stream - 1] : callers_stream;
    for (int event : each.waits) SUBCUBER_TRY(Api::wait(stream, pool.events[event]));
    SUBCUBER_TRY(Api::launch(functions[each.function], ctas[i], each, stream, part.uses_pdl, params));
    if (each.event != kNoEvent) SUBCUBER_TRY(Api::record(pool.events[each.event], stream));
  }
  return 0;
}

}  // namespace
}  // namespace subcuber::host

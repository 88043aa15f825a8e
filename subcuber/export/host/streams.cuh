// Orders a Plan's launches across streams, with events.
#pragma once

#include <map>
#include <vector>

#include <cuda_runtime.h>

#include <subcuber/host/description.hpp>

#define SUBCUBER_TRY(call)                          \
  do {                                              \
    if (const int failure = (call)) return failure; \
  } while (false)

namespace subcuber::host {
namespace {

struct Pool {
  std::vector<cudaStream_t> streams;  // beside the caller's
  std::vector<cudaEvent_t> events;

  int fill(const Description& plan) {
    for (cudaStream_t stream; int(streams.size()) < plan.streams - 1; streams.push_back(stream)) {
      SUBCUBER_TRY(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    }
    for (cudaEvent_t event; int(events.size()) < plan.events; events.push_back(event)) {
      SUBCUBER_TRY(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    }
    return cudaSuccess;
  }

  ~Pool() {
    for (cudaStream_t stream : streams) cudaStreamDestroy(stream);
    for (cudaEvent_t event : events) cudaEventDestroy(event);
  }
};

// Calls `start(work, stream)` for each launch, after the launches that it waits for.
template <class Start>
int run_in_order(const Description& plan, int device, cudaStream_t callers_stream, Start start) {
  // Each thread has its own, so that one thread's graph capture never takes in another's work.
  thread_local std::map<int, Pool> pools;
  Pool& pool = pools[device];
  SUBCUBER_TRY(pool.fill(plan));
  if (plan.start_event >= 0) SUBCUBER_TRY(cudaEventRecord(pool.events[plan.start_event], callers_stream));
  for (int number = 0; number < plan.launch_count; ++number) {
    const Launch& launch = plan.launches[number];
    const cudaStream_t stream = launch.stream ? pool.streams[launch.stream - 1] : callers_stream;
    for (int wait = launch.first_wait; wait < launch.end_wait; ++wait) {
      SUBCUBER_TRY(cudaStreamWaitEvent(stream, pool.events[plan.waits[wait]], 0));
    }
    SUBCUBER_TRY(start(launch.work, stream));
    if (launch.event >= 0) SUBCUBER_TRY(cudaEventRecord(pool.events[launch.event], stream));
  }
  return cudaSuccess;
}

}  // namespace
}  // namespace subcuber::host

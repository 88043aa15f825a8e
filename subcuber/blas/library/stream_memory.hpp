// Workspace for calls that are not captured.
#pragma once

#include <pthread.h>

#include <atomic>
#include <vector>

#include "driver.hpp"
#include "math_modes.hpp"

namespace subcuber::blas {
namespace {

// Of one GPU. Its owner locks it.
class StreamMemory {
 public:
  // The most that a call may take. The pool grows to no more than half of what would be free without it.
  size_t room(const Queue& queue) const {
    size_t free, total;
    if (driver().cuMemGetInfo(&free, &total)) return 0;
    const size_t own = held(), share = (free + own) / 2;
    return queue.stream == last_stream_ ? share : share - std::min(own, share);  // another stream may still be using it
  }

  CUdeviceptr allocate(const Queue& queue, size_t bytes) {
    const bool is_at_hand = queue.stream == last_stream_ && bytes <= last_bytes_ && bytes <= held();
    if (!is_at_hand && !wants_determinism() && bytes > room(queue)) return 0;
    CUdeviceptr address;
    if (!has_pool(queue.device) || driver().cuMemAllocFromPoolAsync(&address, bytes, pool_, queue.stream)) return 0;
    if (!is_at_hand) last_stream_ = queue.stream, last_bytes_ = bytes;
    return address;
  }

  // Once the call's launches are enqueued.
  void release(const Queue& queue, CUdeviceptr address) {
    driver().cuMemFreeAsync(address, queue.stream);
    const pthread_t thread = queue.stream == CU_STREAM_PER_THREAD ? pthread_self() : pthread_t();
    const auto find = [&](auto suits) {
      return std::find_if(uses_.begin(), uses_.end(),
                          [&](const Use& use) { return use.context_id == queue.context_id && suits(use); });
    };
    auto own = find([&](const Use& use) { return use.stream == queue.stream && pthread_equal(use.thread, thread); });
    if (own == uses_.end()) own = find([](const Use& use) { return !driver().cuEventQuery(use.end); });
    if (CUevent end; own == uses_.end()) {
      if (driver().cuEventCreate(&end, CU_EVENT_DISABLE_TIMING)) return;
      own = uses_.insert(own, {queue.context_id, {}, {}, end});
    }
    own->stream = queue.stream, own->thread = thread;
    driver().cuEventRecord(own->end, queue.stream);
  }

  // To wait for these is allowed while another stream captures, which to wait for the whole context is not.
  std::vector<CUevent> ends_of_uses(unsigned long long context_id) const {
    std::vector<CUevent> ends;
    for (const Use& use : uses_) {
      if (use.context_id == context_id) ends.push_back(use.end);
    }
    return ends;
  }

  // Gives back all that no queued product needs. It needs no lock. Where the program wants equal bits, there is no other
  // way to compute the next product, so the memory stays.
  void trim() const {
    if (held() && !wants_determinism()) driver().cuMemPoolTrimTo(pool_, 0);
  }

  size_t held() const {
    cuuint64_t bytes;
    return pool_ && !driver().cuMemPoolGetAttribute(pool_, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes) ? bytes : 0;
  }

 private:
  // The last one on a stream.
  struct Use {
    unsigned long long context_id;
    CUstream stream;
    pthread_t thread;
    CUevent end;
  };

  bool has_pool(CUdevice device) {
    if (pool_) return true;
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE, properties.location.id = device;
    // By default each synchronization empties a pool, and mapping gigabytes again takes longer than the product.
    cuuint64_t kept = UINT64_MAX;
    CUmemoryPool pool;
    if (driver().cuMemPoolCreate(&pool, &properties)) return false;
    return !driver().cuMemPoolSetAttribute(pool_ = pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
  }

  std::atomic<CUmemoryPool> pool_ = nullptr;
  CUstream last_stream_ = nullptr;
  size_t last_bytes_ = 0;
  std::vector<Use> uses_;
};

}  // namespace
}  // namespace subcuber::blas

// Workspace that does not starve the program. It comes from a stream-ordered pool, which is emptied whenever another
// allocation needs the memory, and once it has been idle for long. Filling it again can take half as long as a product.
#pragma once

#include <signal.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "graph_memory.hpp"
#include "stream_memory.hpp"

namespace subcuber::blas {
namespace {

// A program that frees memory may want it for another process, whose allocations we never see.
std::atomic<bool> program_has_freed;

class Workspaces {
 public:
  // Never destroyed, since a program may multiply in its own destructors.
  static Workspaces& all() {
    static Workspaces* const workspaces = new Workspaces;
    return *workspaces;
  }

  // 0 where there is no room.
  CUdeviceptr allocate(const Queue& queue, size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (!is_tidying_) start_tidying();
    Memory& memory = devices_[queue.device];
    memory.last_use = Clock::now(), program_has_freed = false;
    return queue.graph ? memory.for_graphs.allocate(queue, bytes) : memory.for_streams.allocate(queue, bytes);
  }

  // Once the call's launches are enqueued.
  void release(const Queue& queue, CUdeviceptr address) {
    const std::lock_guard lock(mutex_);
    if (address && !queue.graph) devices_[queue.device].for_streams.release(queue, address);
  }

  size_t held(const Queue& queue) {
    const std::lock_guard lock(mutex_);
    return devices_[queue.device].held();
  }

  size_t room(const Queue& queue) {
    const std::lock_guard lock(mutex_);
    return devices_[queue.device].for_streams.room(queue);
  }

  // Empties the current GPU's pool, waiting for the GPU if it must. Tells whether there was anything to give back.
  bool give_back() {
    std::unique_lock lock(mutex_);
    CUdevice device;
    CUcontext context;
    unsigned long long id;
    if (devices_.empty() || driver().cuCtxGetDevice(&device) || driver().cuCtxGetCurrent(&context) ||
        driver().cuCtxGetId(context, &id)) {
      return false;
    }
    const StreamMemory& memory = devices_[device].for_streams;
    if (!memory.held()) return false;
    const std::vector<CUevent> ends = memory.ends_of_uses(id);
    lock.unlock();  // what the GPU waits for may be another thread's next product
    const RelaxedCapture relaxed;
    for (CUevent end : ends) driver().cuEventSynchronize(end);
    memory.trim();
    return true;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kPeriod{500}, kLongIdle{60'000};

  struct Memory {
    StreamMemory for_streams;
    GraphMemory for_graphs;
    Clock::time_point last_use;

    size_t held() const { return for_streams.held() + for_graphs.held(); }
  };

  // No call into the driver may be under way while it shuts down.
  static void stop_tidying() {
    if (all().process_ != getpid()) return;  // a fork has no such thread, and may have a lock that stays held
    const std::lock_guard lock(all().tidying_mutex_);
    all().is_exiting_ = true;
  }

  // In a thread that takes none of the program's signals, and that ends when nothing is held.
  void start_tidying() {
    struct BlockedSignals {
      sigset_t every, before;
      BlockedSignals() { sigfillset(&every), pthread_sigmask(SIG_SETMASK, &every, &before); }
      ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    } blocked;
    std::thread([this] {
      do std::this_thread::sleep_for(kPeriod);
      while (tidy());
    }).detach();
    is_tidying_ = true;
    [[maybe_unused]] static const int once = std::atexit(stop_tidying);
  }

  bool tidy() {
    const std::lock_guard tidying(tidying_mutex_);
    if (is_exiting_) return false;
    const RelaxedCapture relaxed;
    GraphMemory released;
    std::vector<const StreamMemory*> idle;
    std::unique_lock lock(mutex_);
    bool holds_any = false;
    for (auto& [_, memory] : devices_) {
      holds_any |= memory.held() > 0;
      memory.for_graphs.move_released_to(released);
      if (Clock::now() - memory.last_use > (program_has_freed ? kPeriod : kLongIdle)) idle.push_back(&memory.for_streams);
    }
    is_tidying_ = holds_any;
    lock.unlock();
    released.free_all();
    for (const StreamMemory* memory : idle) memory->trim();
    return holds_any;
  }

  const pid_t process_ = getpid();
  std::mutex mutex_, tidying_mutex_;
  std::map<CUdevice, Memory> devices_;
  bool is_tidying_ = false, is_exiting_ = false;
};

}  // namespace
}  // namespace subcuber::blas

// Enqueues kernels/stopwatch.cuh around a call. With no report, or where anything fails, it does nothing.
#pragma once

#include "modules.hpp"
#include "stats.hpp"

namespace subcuber::blas {
namespace {

class Stopwatch {
 public:
  Stopwatch() = default;

  explicit Stopwatch(cudaStream_t stream) {
    if (Queue queue; stats().rows && !find_queue(stream, queue)) start(queue);
  }

  // Two more launches would slow a run of short calls down, so only some of those are timed. The first is not among them,
  // since cuBLAS then loads its code.
  static Stopwatch for_passed_call(Call& call, const Outcome& outcome, const StatsRow* row) {
    constexpr int kSampling = 64;
    constexpr double kLeastLong = 1 << 30;
    if (!row || outcome.text == kBadArgument) return {};
    const subcuber_problem& size = call.product.size;
    if (double(size.m) * size.n * size.k * size.batch < kLeastLong && row->calls % kSampling != 2) return {};
    return call.handle && call.binding.cublas.get_stream(call.handle, &call.stream) ? Stopwatch() : Stopwatch(call.stream);
  }

  void stop(const StatsRow* row, stopwatch::Lap lap) const {
    if (!stop_ || !row) return;
    const auto offset = reinterpret_cast<const char*>(&row->totals) - reinterpret_cast<const char*>(stats().rows);
    lap.totals = reinterpret_cast<stopwatch::Totals*>(rows_ + offset), lap.watch = number_;
    launch_small(stop_, 1, 32, stream_, lap);
  }

 private:
  struct Loaded {
    CUfunction start, stop;
    CUdeviceptr rows;
  };

  void start(const Queue& queue) noexcept {
    static std::atomic<unsigned> started;
    const Loaded own = loaded_in(queue);
    stream_ = queue.stream, rows_ = own.rows, number_ = started++ % stopwatch::kWatches;
    if (own.rows && !launch_small(own.start, 1, 1, stream_, number_)) stop_ = own.stop;
  }

  static Loaded loaded_in(const Queue& queue) {
    static std::mutex mutex;
    static auto& known = *new std::map<unsigned long long, Loaded>;
    const std::lock_guard lock(mutex);
    const auto [found, is_new] = known.try_emplace(queue.context_id);
    Loaded& own = found->second;
    if (!is_new) return own;
    try {
      own.start = load_function(queue, "stopwatch", "subcuber_start_watch");
      own.stop = load_function(queue, "stopwatch", "subcuber_stop_watch");
      const RelaxedCapture relaxed;
      // Another context may have registered it already.
      driver().cuMemHostRegister(stats().rows, stats().bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
      if (driver().cuMemHostGetDevicePointer(&own.rows, stats().rows, 0)) own.rows = 0;
    } catch (const Failure&) {
    }
    return own;
  }

  CUfunction stop_ = nullptr;
  CUstream stream_ = nullptr;
  CUdeviceptr rows_ = 0;
  int number_ = 0;
};

}  // namespace
}  // namespace subcuber::blas

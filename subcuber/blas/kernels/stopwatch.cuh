// Times calls for `--report` on the GPU itself, which adds each result to a row in the host's memory. So nothing waits, a
// graph's replays count too, and a process that is killed loses nothing. The host includes the structs.

namespace subcuber::stopwatch {

constexpr int kWatches = 4096;  // that may run at once

// The times are in nanoseconds.
struct Totals {
  unsigned long long calls, time;            // of the calls that were timed
  unsigned long long own_time, cublas_time;  // of our products among them: as measured, and as cuBLAS's is predicted
  unsigned long long work, classical_work;   // their multiplications, in thousands
};

struct Lap {
  bool is_whole_call;
  unsigned long long cublas_time, work;  // the work is 0 unless it timed a product of ours
  const unsigned long long* status;      // the start of guard/state.cuh's Status, or null
  Totals* totals;
  int watch;
};

#ifdef __CUDACC_RTC__

__device__ unsigned long long starts[kWatches];

__device__ unsigned long long now() {
  unsigned long long time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

extern "C" __global__ void subcuber_start_watch(int watch) { starts[watch] = now(); }

extern "C" __global__ void subcuber_stop_watch(const Lap lap) {
  const unsigned long long time = now() - starts[lap.watch], *const status = lap.status;
  const float share = !status || !status[0] ? 0 : status[0] > status[1] ? 1 : float(status[0]) / status[2];
  const unsigned long long terms[] = {
      lap.is_whole_call, lap.is_whole_call * time, lap.cublas_time ? time : 0, lap.cublas_time, lap.work,
      static_cast<unsigned long long>(share * lap.work),
  };
  // A lane for each, since one after the other they would take several times as long.
  if (threadIdx.x < 6 && terms[threadIdx.x]) atomicAdd(&lap.totals->calls + threadIdx.x, terms[threadIdx.x]);
}

#endif

}  // namespace subcuber::stopwatch

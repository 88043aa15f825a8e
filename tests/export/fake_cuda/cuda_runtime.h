// Stands in for the runtime's streams and events: it writes down each call that orders work.
#pragma once

#include <string>

using cudaStream_t = int;  // 0 is the caller's
using cudaEvent_t = int;
enum { cudaSuccess, cudaStreamNonBlocking, cudaEventDisableTiming };

inline std::string trace;
inline int handles;

inline int note(const char* what, int stream, int number) {
  trace += std::string(what) + " " + std::to_string(stream) + " " + std::to_string(number) + "\n";
  return cudaSuccess;
}

inline int cudaStreamCreateWithFlags(cudaStream_t* stream, int) { return *stream = ++handles, cudaSuccess; }
inline int cudaEventCreateWithFlags(cudaEvent_t* event, int) { return *event = ++handles, cudaSuccess; }
inline void cudaStreamDestroy(cudaStream_t) {}
inline void cudaEventDestroy(cudaEvent_t) {}
inline int cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { return note("record", stream, event); }
inline int cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, int) { return note("wait", stream, event); }

// What a launcher knows of its Plan, at any size. Each export has one generated Description.
#pragma once

#include <subcuber/params.cuh>

// Unnamed, so that exports from different releases can share a program.
namespace subcuber::host {
namespace {

enum Buffer { kA, kB, kC, kASums, kBSums, kPartials, kBuffers };  // as `Place` in tables.cuh
enum class Layout { kRow, kCol, kAny };

struct Extents {
  long long m, n, k;
};

// One TMA instruction moves `lines` runs of `length` elements. A length of 0 means that TMA is not used.
struct Box {
  unsigned length, lines;
  bool swizzled;
};

struct BufferKind {
  Layout layout;
  int element_bytes;
  int stacked_blocks;  // in the workspace; 0 for A, B, C and for a buffer that the Plan lacks
  Box box;
};

struct Launch {
  Work work;
  int stream;                // 0 is the caller's
  int first_wait, end_wait;  // in `waits`
  int event;                 // recorded after it, or -1
};

struct Description {
  Extents blocks, granule, item;
  int cluster, ctas_per_multiprocessor, job_ctas, threads, shared_bytes;
  int sums_ctas_per_multiprocessor, sums_threads;
  int balance_lines, balance_threads;
  bool scaling;
  int cta_slots, tile_slots, slot_bytes, region_alignment;
  BufferKind buffers[kBuffers];
  int stack_count;
  Buffer stack_order[3];  // as they lie in the workspace
  int streams, events;
  int start_event;  // recorded on the caller's stream before the first launch, or -1
  int launch_count;
  const Launch* launches;
  const int* waits;  // events
};

}  // namespace
}  // namespace subcuber::host

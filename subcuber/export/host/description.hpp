// The types of codegen/description.py. Each export has one generated Description, which holds every rule about sizes.
#pragma once

#include <array>
#include <cmath>
#include <tuple>
#include <vector>

#include <subcuber.h>
#include <subcuber/core/params.cuh>

// Unnamed, so that exports from different releases can share a program.
namespace subcuber::host {
namespace {

using Wide = __int128;  // no product of sizes overflows it

enum class Layout { kRow, kCol, kAny };
enum class Base { kA, kB, kC, kWorkspace };  // which of a call's addresses a buffer's offset counts from
constexpr int kNoEvent = -1, kFillsDevice = 0;

// One TMA instruction moves `lines` runs of `length` elements.
struct TensorMapKind {
  int buffer, element_bytes;
  unsigned length, lines;
  bool swizzled;
};

// Wait for some events on a stream, launch a function there, and perhaps record an event.
struct Enqueue {
  int function, threads, shared_bytes;
  Work work;
  int stream;  // 0 is the caller's
  std::vector<int> waits;
  int event;
};

// What is the same at every size, for the launches of one source file.
template <int kTensorMaps, int kBuffers>
struct Part {
  using Params = Arguments<kTensorMaps, kBuffers>;
  std::array<Base, kBuffers> bases;
  std::vector<TensorMapKind> tensor_maps;
  std::vector<Enqueue> enqueues;
  int start_event;      // recorded on the caller's stream before anything else
  bool uses_pdl;  // each of its functions may start before the one ahead ends, and then waits for that itself
};

struct Sizes {
  std::vector<std::array<Wide, 6>> matrices;     // an offset in bytes, then the fields of Matrix
  std::array<Wide, 6> scalars;                   // the integers that end Params
  std::vector<std::array<Wide, 5>> tensor_maps;  // three extents, then two strides in bytes
  std::vector<Wide> ctas;
};

struct Sizing {
  Wide fits, workspace_bytes, pack_bytes;
  std::vector<Sizes> parts;
};

struct Extents {
  Wide m, n, batch;
};

struct Panel {
  Extents extents;
  std::array<Wide, 3> offsets;  // of its A, B and C, in elements
};

struct CallArguments {
  void *a, *b, *c, *workspace;
  size_t workspace_bytes;
  Scalar alpha, beta;
  void* bias = nullptr;  // a contiguous row that beta multiplies in place of C
};

}  // namespace
}  // namespace subcuber::host

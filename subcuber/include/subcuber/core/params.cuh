// The arguments of every kernel. Sizes and strides are known only at run time.
#pragma once

namespace subcuber {

struct alignas(64) TensorMap {
  unsigned long long words[16];
};

// Strides count elements. A batch stride of 0 shares the matrix among the batch.
struct Matrix {
  void* data;
  long long row_stride, col_stride, batch_stride;
  int rows, cols;
};

// Alpha or beta. An integer product's is `whole`.
struct Scalar {
  union {
    double real;
    long long whole;
  };
  double imag;
};

// `Flag` of spec/problem.py.
enum Flag { kConjugatesA = 1, kConjugatesB = 2, kSkipsUpper = 4, kSkipsLower = 8, kRealDiagonal = 16 };

// Both arrays are indexed by a buffer's place among those that the Plan declares.
template <int kTensorMaps, int kBuffers>
struct Arguments {
  TensorMap maps[kTensorMaps];  // set only for the buffers that move through TMA
  Matrix matrices[kBuffers];
  Matrix addend;  // what beta multiplies: C itself, or a row of biases
  Scalar alpha, beta;
  int block_m, block_n, block_k, batch;
  int raster_rows;  // tiles are visited in raster groups of this many rows of clusters
  int flags;
};

template <class Plan>
struct Params : Arguments<Plan::kTensorMaps, Plan::kBuffers> {};

// One launch's share of the tables, and the planes that it runs them in.
struct Work {
  int first_program, programs, first_job_group, job_groups, first_plane, planes;
};

#ifdef __CUDACC__
// The first statement of a kernel that is launched before the one ahead of it has ended, which hides a launch's
// latency. It waits for that kernel and its writes, and lets the next be launched in turn.
__device__ __forceinline__ void await_turn() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
#endif

}  // namespace subcuber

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

struct Params {
  TensorMap maps[5];   // by Place; set only where the engine uses TMA
  Matrix matrices[6];  // by Place
  Matrix addend;       // what beta multiplies: C itself, or a row of biases
  char *cta_slots, *tile_slots;
  int* exponents;  // with scaling, for each entry of the batch: A's rows, then B's columns
  double alpha, beta;
  int block_m, block_n, block_k, batch;
  int band;  // tiles are visited in bands of this many rows of clusters
};
static_assert(sizeof(Params) == 1024, "runtime/params.py mirrors this layout");

// One launch's share of the tables.
struct Work {
  int first_program, programs, first_group, groups;
};

}  // namespace subcuber

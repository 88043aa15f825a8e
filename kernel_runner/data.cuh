// Draws the operands and compares outputs, where they lie. ELEMENT and WIDE, the reference's type, are macros.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace {

using Element = ELEMENT;
using Wide = WIDE;
using Index = long long;
using Bits = unsigned long long;

constexpr int kWarpThreads = 32;

// `Errors` of oracles.py, for one warp.
struct Summary {
  double error_squares, reference_squares, unequal, worst;
};

__device__ Index first_index() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }

__device__ Index index_step() { return Index{gridDim.x} * blockDim.x; }

// SplitMix64's output at any position, so that the data does not depend on the grid.
__device__ Bits mix(Bits position) {
  Bits x = position * 0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

// In (0, 1].
__device__ double uniform(Bits seed, Index position) { return ((mix(mix(seed) + position) >> 11) + 1) * 0x1p-53; }

__device__ Element narrow(double value) { return Element(Wide(value)); }

__device__ double warp_neighbour(double value, int distance) { return __shfl_xor_sync(~0u, value, distance); }

}  // namespace

extern "C" __global__ void fill_normal(Element* data, Index count, Bits seed) {
  for (Index i = first_index(); i < count; i += index_step()) {
    data[i] = narrow(sqrt(-2 * log(uniform(seed, 2 * i))) * cospi(2 * uniform(seed, 2 * i + 1)));
  }
}

// A share `density` of the elements are 1 or -1, and the rest are 0.
extern "C" __global__ void fill_integers(Element* data, Index count, Bits seed, double density) {
  for (Index i = first_index(); i < count; i += index_step()) {
    const double draw = uniform(seed, i);
    data[i] = narrow(draw > density ? 0 : draw > density / 2 ? 1 : -1);
  }
}

extern "C" __global__ void widen(const Element* data, Index count, Wide* widened) {
  for (Index i = first_index(); i < count; i += index_step()) widened[i] = Wide(data[i]);
}

// `offsets` has one entry for each row of the sample, then one for each column.
extern "C" __global__ void gather(const Element* data, const Index* offsets, Index rows, Index cols, Element* sample) {
  for (Index i = first_index(); i < rows * cols; i += index_step()) {
    sample[i] = data[offsets[i / cols] + offsets[rows + i % cols]];
  }
}

// A NaN in the output reaches `error_squares` and `unequal`.
extern "C" __global__ void compare(const Element* output, const Wide* reference, Index count, double scale,
                                   Summary* summaries) {
  Summary own{};
  for (Index i = first_index(); i < count; i += index_step()) {
    const double expected = reference[i], error = Wide(output[i]) - expected;
    own.error_squares += error * error;
    own.reference_squares += expected * expected;
    own.unequal += error != 0;
    own.worst = fmax(own.worst, fabs(error) / (scale + fabs(expected)));
  }
  for (int distance = 1; distance < kWarpThreads; distance *= 2) {
    own.error_squares += warp_neighbour(own.error_squares, distance);
    own.reference_squares += warp_neighbour(own.reference_squares, distance);
    own.unequal += warp_neighbour(own.unequal, distance);
    own.worst = fmax(own.worst, warp_neighbour(own.worst, distance));
  }
  if (threadIdx.x % kWarpThreads == 0) summaries[first_index() / kWarpThreads] = own;
}

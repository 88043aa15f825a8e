// Copies around a product whose kernel cannot take the caller's arguments as they are. The host includes the structs.

namespace subcuber::staging {

// A batch of matrices whose lines are contiguous. The strides are in bytes.
struct Lines {
  char* data;
  long long line_stride, batch_stride;
  bool is_pointer_array;  // then `data` has the address of each matrix
};

struct Gather {
  Lines from, to;
  int batch, lines;
  long long line_bytes;
};

// result = alpha product + beta addend.
struct Scatter {
  Lines product, addend, result;
  int batch, lines, length;
  const void *alpha, *beta;  // on the device; if null, alpha is 1 and beta is the next member
  double host_beta[2];
  bool skips_upper, skips_lower, is_hermitian;  // the last has real scalars, and a real diagonal
};

#ifdef __CUDACC_RTC__

__device__ char* start_of(const Lines& lines, int batch, int line) {
  char* const matrix =
      lines.is_pointer_array ? reinterpret_cast<char**>(lines.data)[batch] : lines.data + batch * lines.batch_stride;
  return matrix + line * lines.line_stride;
}

// A warp takes one line at a time.
template <class Visit>
__device__ void for_each_line(int batch, int lines, Visit visit) {
  const long long warps = gridDim.x * (blockDim.x / 32);
  for (long long i = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32; i < 1ll * batch * lines; i += warps)
    visit(i / lines, i % lines);
}

template <class Word>
__device__ void copy_line(const char* __restrict__ from, char* __restrict__ to, long long bytes) {
  _Pragma("unroll 4") for (long long i = threadIdx.x % 32; i < bytes / sizeof(Word); i += 32) {
    reinterpret_cast<Word*>(to)[i] = reinterpret_cast<const Word*>(from)[i];
  }
}

extern "C" __global__ void subcuber_gather(const Gather own) {
  for_each_line(own.batch, own.lines, [&](int batch, int line) {
    char *const from = start_of(own.from, batch, line), *const to = start_of(own.to, batch, line);
    if ((reinterpret_cast<long long>(from) | own.line_bytes) % 16) copy_line<int>(from, to, own.line_bytes);
    else copy_line<int4>(from, to, own.line_bytes);
  });
}

template <class Real, int kParts>
struct alignas(sizeof(Real) * kParts) Number {
  Real parts[kParts];

  __device__ bool is_zero() const { return parts[0] == 0 && parts[kParts - 1] == 0; }

  // A real factor scales each part by itself, so that an infinity in one makes no NaN in the other.
  __device__ void add(const Number& factor, const Number& x) {
    for (int i = 0; i < kParts; ++i) parts[i] += factor.parts[0] * x.parts[i];
    if constexpr (kParts == 2) {
      if (factor.parts[1] != 0) parts[0] -= factor.parts[1] * x.parts[1], parts[1] += factor.parts[1] * x.parts[0];
    }
  }
};

// As in BLAS, what a factor of 0 multiplies is not read.
template <class Real, int kParts>
__device__ void scatter(const Scatter& own) {
  using Element = Number<Real, kParts>;
  constexpr int kInFlight = 4;
  Element alpha{{1}}, beta{};
  for (int i = 0; i < (own.is_hermitian ? 1 : kParts); ++i) {
    if (own.alpha) alpha.parts[i] = static_cast<const Real*>(own.alpha)[i];
    beta.parts[i] = own.beta ? static_cast<const Real*>(own.beta)[i] : Real(own.host_beta[i]);
  }
  for_each_line(own.batch, own.lines, [&](int batch, int line) {
    const auto elements = [&](const Lines& lines) { return reinterpret_cast<Element*>(start_of(lines, batch, line)); };
    Element *const product = elements(own.product), *const addend = elements(own.addend), *const result = elements(own.result);
    const long long end = own.skips_upper ? line + 1 : own.length;
    for (long long first = (own.skips_lower ? line : 0) + threadIdx.x % 32; first < end; first += 32 * kInFlight) {
      Element sums[kInFlight] = {};
      _Pragma("unroll") for (int i = 0; i < kInFlight; ++i) {
        if (first + 32 * i < end && !alpha.is_zero()) sums[i].add(alpha, product[first + 32 * i]);
        if (first + 32 * i < end && !beta.is_zero()) sums[i].add(beta, addend[first + 32 * i]);
      }
      _Pragma("unroll") for (int i = 0; i < kInFlight; ++i) {
        if (kParts == 2 && own.is_hermitian && first + 32 * i == line) sums[i].parts[kParts - 1] = 0;
        if (first + 32 * i < end) result[first + 32 * i] = sums[i];
      }
    }
  });
}

extern "C" __global__ void subcuber_scatter_f32(const Scatter own) { scatter<float, 1>(own); }
extern "C" __global__ void subcuber_scatter_f64(const Scatter own) { scatter<double, 1>(own); }
extern "C" __global__ void subcuber_scatter_c64(const Scatter own) { scatter<float, 2>(own); }
extern "C" __global__ void subcuber_scatter_c128(const Scatter own) { scatter<double, 2>(own); }

#endif

}  // namespace subcuber::staging

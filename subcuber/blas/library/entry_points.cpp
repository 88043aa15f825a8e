// The routines that the preloaded library takes over, and the moment at which it does so.

#include "allocators.hpp"
#include "blas_calls.hpp"
#include "level3.hpp"
#include "lt_calls.hpp"

namespace subcuber::blas {
namespace {

// cuBLAS hands some of its own work to cublasLtMatmul. That stays its own.
struct Span {
  std::atomic<LoadedObject::Address> first, end;
} cublas_spans[4];
thread_local bool is_in_a_call = false;

bool is_cublas(const void* caller) {
  const auto at = LoadedObject::Address(caller);
  const auto holds = [at](const Span& span) { return span.first <= at && at < span.end; };
  return is_in_a_call || std::any_of(std::begin(cublas_spans), std::end(cublas_spans), holds);
}

using Attempt = Outcome (*)(Call&, const Words&);

// Unless the attempt takes the call, cuBLAS gets the very same arguments.
int intercept(const Binding& binding, const Words& words, const void* caller, Attempt attempt) {
  if (is_cublas(caller)) return call_with(binding.real, words);
  is_in_a_call = true;
  Call call{binding};
  Outcome outcome = "this cuBLAS is neither 12 nor 13";
  try {
    if (binding.cublas.is_supported()) outcome = attempt(call, words);
  } catch (const std::exception&) {
    outcome = "the host is out of memory or threads";
  }
  StatsRow* const row = stats().count(call, outcome);
  if (outcome.kind == Outcome::kPassedOn) {
    const Stopwatch watch = Stopwatch::for_passed_call(call, outcome, row);
    outcome.status = call_with(binding.real, words);
    watch.stop(row, {true});
  }
  is_in_a_call = false;
  return outcome.status;
}

// The words are read as the types that NVIDIA's header has for the 64-bit form. The other form has `int` for `int64_t`.
template <class Int, class Parameter>
Parameter read_word(Word word) {
  if constexpr (std::is_same_v<Parameter, int64_t>) return Int(word);
  else return Parameter(std::conditional_t<sizeof(Parameter) == sizeof(int), int, Word>(word));
}

template <auto kAttempt, class Int, class... Parameters, size_t... kPlaces>
Outcome attempt_as(Call& call, const Words& words, std::index_sequence<kPlaces...>) {
  return kAttempt(call, read_word<Int, Parameters>(words[kPlaces])...);
}

template <auto kAttempt, class Int, class... Parameters>
constexpr Routine routine(cublasStatus_t (*)(Parameters...), const char* symbol, const char* name, int type) {
  constexpr auto handler = [](const Binding& binding, const Words& words, const void* caller) {
    return intercept(binding, words, caller, [](Call& call, const Words& own) {
      return attempt_as<kAttempt, Int, Parameters...>(call, own, std::index_sequence_for<Parameters...>());
    });
  };
  return {symbol, handler, sizeof...(Parameters), name, type};
}

#define ROUTINE(symbol, Int, like, attempt, name, type) routine<attempt, Int>(decltype(&like)(), #symbol, name, type)
#define BOTH_WIDTHS(symbol, ...) \
  ROUTINE(symbol, int, symbol##_64, __VA_ARGS__), ROUTINE(symbol##_64, int64_t, symbol##_64, __VA_ARGS__)
#define COMPLEX(ending, ...) \
  BOTH_WIDTHS(cublasC##ending, __VA_ARGS__, CUDA_C_32F), BOTH_WIDTHS(cublasZ##ending, __VA_ARGS__, CUDA_C_64F)
#define EVERY_TYPE(ending, ...)                                                                                 \
  BOTH_WIDTHS(cublasS##ending, __VA_ARGS__, CUDA_R_32F), BOTH_WIDTHS(cublasD##ending, __VA_ARGS__, CUDA_R_64F), \
      COMPLEX(ending, __VA_ARGS__)

constexpr Routine kRoutines[] = {
    EVERY_TYPE(gemm_v2, gemm, "gemm"),
    EVERY_TYPE(gemmStridedBatched, strided_gemm, "gemm"),
    EVERY_TYPE(gemmBatched, gemm_of_pointers, "gemm"),
    BOTH_WIDTHS(cublasGemmEx, gemm_ex, "gemm", -1),
    BOTH_WIDTHS(cublasGemmStridedBatchedEx, strided_gemm_ex, "gemm", -1),
    BOTH_WIDTHS(cublasGemmBatchedEx, gemm_ex_of_pointers, "gemm", -1),
    ROUTINE(cublasLtMatmul, int64_t, cublasLtMatmul, lt_matmul, "gemm", -1),
    EVERY_TYPE(syrk_v2, rank_update<false>, "syrk"),
    COMPLEX(herk_v2, rank_update<true>, "herk"),
    EVERY_TYPE(trsm_v2, triangular_solve, "trsm"),
    EVERY_TYPE(trmm_v2, triangular_product, "trmm"),
    EVERY_TYPE(symm_v2, symmetric_product<false>, "symm"),
    COMPLEX(hemm_v2, symmetric_product<true>, "hemm"),
    EVERY_TYPE(syr2k_v2, (triangle_update<false, true>), "syr2k"),
    COMPLEX(her2k_v2, (triangle_update<true, true>), "her2k"),
    EVERY_TYPE(syrkx, (triangle_update<false, false>), "syrkx"),
    COMPLEX(herkx, (triangle_update<true, false>), "herkx"),
};

void bind_new_libraries() {
  static unsigned long long seen;
  unsigned long long loads = 0;
  const auto count = [](dl_phdr_info* info, size_t, void* into) {
    return *static_cast<decltype(&loads)>(into) = info->dlpi_adds, 1;
  };
  dl_iterate_phdr(count, &loads);
  if (std::exchange(seen, loads) == loads) return;
  size_t spans = 0;
  LoadedObject::for_each([&](const LoadedObject& library) {
    if (library.is_named("libcuda.so") && !is_bound(library)) bind_library(library, kAllocators);
    if (!library.is_named("libcublas")) return;
    if (Cublas cublas{}; !is_bound(library) && cublas.find_in(library)) bind_library(library, kRoutines, cublas);
    if (decltype(Cublas::get_property) own = nullptr;
        spans < std::size(cublas_spans) && library.look_up("cublasGetProperty", own)) {
      cublas_spans[spans].first = library.base(), cublas_spans[spans++].end = library.end();
    }
  });
  while (spans < std::size(cublas_spans)) cublas_spans[spans++].end = 0;
}

}  // namespace
}  // namespace subcuber::blas

// Each library calls this profiler's hook as its initialization starts: after the linker has relocated all that was loaded with
// it, and before any of its code has run. A preload has no other way to learn of a dlopen, short of replacing that.
// LD_AUDIT has, but with it a program that uses jemalloc no longer starts, for lack of static thread-local storage.
extern "C" void __gmon_start__() { subcuber::blas::bind_new_libraries(); }

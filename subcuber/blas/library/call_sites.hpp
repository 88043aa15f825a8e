// Finds the library that a call would have reached without this one. RTLD_NEXT does not see one that was opened with
// local scope, and a process may hold two versions, each of which takes only its own handles.
#pragma once

#include <cublasLt.h>
#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cstring>
#include <string>
#include <vector>

namespace subcuber::blas {
namespace {

struct CallSite {
  const char* routine;
  const void* caller;
};

template <class Function>
bool look_up(void* library, const char* name, Function& function) {
  return (function = reinterpret_cast<Function>(dlsym(library, name)));
}

// Never closed, so that what is looked up in it stays there.
void* loaded_library(const char* path) { return dlopen(path, RTLD_LAZY | RTLD_NOLOAD); }

void* library_at(const void* address) {
  Dl_info info;
  return address && dladdr(address, &info) ? loaded_library(info.dli_fname) : nullptr;
}

// Looks among the caller's own dependencies, then in the global scope, and then in any CUDA library that was opened locally.
// `marker` is a function that neither this library defines, nor any other that stands in front of the real one.
void* library_defining(const char* marker, void* callers_library) {
  if (void* found = callers_library ? library_at(dlsym(callers_library, marker)) : nullptr) return found;
  if (void* found = library_at(dlsym(RTLD_DEFAULT, marker))) return found;
  std::vector<std::string> paths;
  const auto note = [](dl_phdr_info* info, size_t, void* into) {
    if (std::strstr(info->dlpi_name, "libcu")) static_cast<decltype(paths)*>(into)->push_back(info->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(note, &paths);
  for (const std::string& path : paths) {
    void* const library = loaded_library(path.c_str());
    if (void* found = library ? library_at(dlsym(library, marker)) : nullptr) return found;
  }
  return nullptr;
}

// `Real(site)`, made once for each site where its `function` is found. Every call comes through here, so the table
// takes no lock. Entries are only ever added.
template <class Real>
Real real_at(CallSite site) {
  constexpr size_t kSlots = 4093, kProbes = 64;
  using Entry = std::pair<CallSite, Real>;
  static std::atomic<const Entry*> known[kSlots];
  const size_t first = reinterpret_cast<uintptr_t>(site.caller) + reinterpret_cast<uintptr_t>(site.routine);
  std::atomic<const Entry*>* vacant = nullptr;
  for (size_t probe = 0; probe < kProbes && !vacant; ++probe) {
    std::atomic<const Entry*>& slot = known[(first + probe) % kSlots];
    const Entry* const entry = slot.load(std::memory_order_acquire);
    if (!entry) vacant = &slot;
    if (entry && entry->first.routine == site.routine && entry->first.caller == site.caller) return entry->second;
  }
  const Real real(site);
  dlerror();  // the program must not find our failed look-ups there
  if (vacant && real.function) {
    const Entry *none = nullptr, *const entry = new Entry(site, real);
    if (!vacant->compare_exchange_strong(none, entry)) delete entry;
  }
  return real;
}

// One routine of the real cuBLAS, and the getters that go with it.
struct Cublas {
  void* function = nullptr;
  int major_version = 0;
  bool calls_itself = false;  // cuBLAS hands some of its own work to cublasLtMatmul
  decltype(&cublasGetStream_v2) get_stream{};
  decltype(&cublasGetPointerMode_v2) get_pointer_mode{};
  decltype(&cublasGetMathMode) get_math_mode{};
  decltype(&cublasGetSmCountTarget) get_multiprocessor_target{};
  decltype(&cublasLtMatmulDescGetAttribute) get_operation_attribute{};
  decltype(&cublasLtMatrixLayoutGetAttribute) get_layout_attribute{};

  explicit Cublas(CallSite site) {
    const char* const marker = std::strncmp(site.routine, "cublasLt", 8) ? "cublasGetProperty" : "cublasLtGetProperty";
    void* const callers_library = library_at(site.caller);
    void* const library = library_defining(marker, callers_library);
    if (!library) return;
    function = dlsym(library, site.routine);
    calls_itself = callers_library && callers_library == library_at(dlsym(callers_library, "cublasGetProperty"));
    decltype(&cublasGetProperty) get_property;
    if (look_up(library, marker, get_property)) get_property(MAJOR_VERSION, &major_version);
    look_up(library, "cublasGetStream_v2", get_stream);
    look_up(library, "cublasGetPointerMode_v2", get_pointer_mode);
    look_up(library, "cublasGetMathMode", get_math_mode);
    look_up(library, "cublasGetSmCountTarget", get_multiprocessor_target);
    look_up(library, "cublasLtMatmulDescGetAttribute", get_operation_attribute);
    look_up(library, "cublasLtMatrixLayoutGetAttribute", get_layout_attribute);
  }
};

// The real cudaMalloc.
struct Allocator {
  cudaError_t (*function)(void**, size_t) = nullptr;
  cudaError_t (*clear_error)() = nullptr;

  explicit Allocator(CallSite site) {
    void* const library = library_defining("cudaGetLastError", library_at(site.caller));
    if (library && look_up(library, "cudaGetLastError", clear_error)) look_up(library, site.routine, function);
  }
};

}  // namespace
}  // namespace subcuber::blas

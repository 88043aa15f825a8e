// Puts our handlers in the place of a loaded library's functions, by changing the addresses in its table of symbols.
// So they are reached by linking, by dlsym and by other preloads' RTLD_NEXT alike, and each knows its own real function.
// This runs before any constructor, so it allocates nothing, and its variables need no initialization.
#pragma once

#include <array>
#include <cstdarg>
#include <mutex>
#include <tuple>

#include "cublas.hpp"

namespace subcuber::blas {
namespace {

// None of these functions takes a floating-point value, so each argument is one word, whatever its type.
using Word = intptr_t;
using Words = std::array<Word, 23>;

int call_with(void* function, const Words& words) {
  return std::apply([&](auto... each) { return reinterpret_cast<int (*)(decltype(each)...)>(function)(each...); }, words);
}

template <class... Arguments>
int call(void* function, Arguments... arguments) {
  return call_with(function, {Word(arguments)...});
}

struct Binding;

struct Routine {
  const char* symbol;
  int (*handler)(const Binding&, const Words&, const void* caller);
  size_t arguments;
  const char* name = nullptr;  // in the report
  int type = -1;               // of the matrices, unless an argument gives it
};

struct Binding {
  const Routine* routine;
  void* real;
  Cublas cublas;
};

constexpr size_t kMostBindings = 512;  // enough for four copies of cuBLAS
Binding bindings[kMostBindings];
std::mutex bindings_mutex;

__attribute__((noinline)) int dispatch(const Binding& binding, Word first, va_list rest, const void* caller) {
  Words words{first};
  for (size_t i = 1; i < binding.routine->arguments; ++i) words[i] = va_arg(rest, Word);
  return binding.routine->handler(binding, words, caller);
}

// On Linux, a variadic function takes words as any other does.
template <size_t kNumber>
int entry_point(Word first, ...) {
  va_list rest;
  va_start(rest, first);
  const int status = dispatch(bindings[kNumber], first, rest, __builtin_return_address(0));
  va_end(rest);
  return status;
}

template <size_t... kNumbers>
constexpr auto all_entry_points(std::index_sequence<kNumbers...>) {
  return std::array{&entry_point<kNumbers>...};
}
constexpr auto kEntryPoints = all_entry_points(std::make_index_sequence<kMostBindings>());

// The function that an entry point stands for. Any other address stays as it is.
void* unbound(void* function) {
  for (size_t i = 0; i < kMostBindings; ++i) {
    if (function == reinterpret_cast<void*>(kEntryPoints[i])) return bindings[i].real;
  }
  return function;
}

// The entry point for a function, or the function itself if it is one, or if there is none left.
void* bind(const Routine& routine, void* real, const Cublas& cublas = {}) {
  const std::lock_guard lock(bindings_mutex);
  if (unbound(real) != real) return real;
  for (size_t i = 0; i < kMostBindings; ++i) {
    if (bindings[i].real && (bindings[i].real != real || bindings[i].routine != &routine)) continue;
    bindings[i] = {&routine, real, cublas};
    return reinterpret_cast<void*>(kEntryPoints[i]);
  }
  return real;
}

template <class Routines>
const Routine* find_routine(const Routines& routines, const char* symbol) {
  for (const Routine& each : routines) {
    if (!std::strcmp(each.symbol, symbol)) return &each;
  }
  return nullptr;
}

bool is_bound(const LoadedObject& library) {
  const size_t size = library.end() - library.base();
  bool has_foreign_address = false;
  library.for_each_export([&](const char*, const auto& symbol) { has_foreign_address |= symbol.st_value >= size; });
  return has_foreign_address;
}

// Objects that were loaded along with the library already hold its addresses, so those are replaced too.
template <class Routines>
void bind_library(const LoadedObject& library, const Routines& routines, const Cublas& cublas = {}) {
  using Address = LoadedObject::Address;
  library.for_each_export([&](const char* name, LoadedObject::Symbol& symbol) {
    if (const Routine* routine = find_routine(routines, name)) {
      void* const own = bind(*routine, reinterpret_cast<void*>(library.base() + symbol.st_value), cublas);
      library.overwrite(symbol.st_value, Address(own) - library.base());
    }
  });
  const Address first = library.base(), end = library.end();
  LoadedObject::for_each([&](const LoadedObject& user) {
    user.for_each_import("cu", [&](Address& place) {
      for (size_t i = 0; i < kMostBindings && place >= first && place < end; ++i) {
        if (place == Address(bindings[i].real)) user.overwrite(place, Address(kEntryPoints[i]));
      }
    });
  });
}

}  // namespace
}  // namespace subcuber::blas

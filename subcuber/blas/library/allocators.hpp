// Stands in front of the driver's allocators, so that workspace never costs the program memory that it would have had.
// Every CUDA runtime ends up in them, static ones too.
#pragma once

#include "workspaces.hpp"

namespace subcuber::blas {
namespace {

// The driver takes back idle workspace by itself, but does not wait for that of a product which is still queued.
int on_allocate(const Binding& binding, const Words& words, const void*) {
  const int status = call_with(binding.real, words);
  return status == CUDA_ERROR_OUT_OF_MEMORY && Workspaces::all().give_back() ? call_with(binding.real, words) : status;
}

int on_free(const Binding& binding, const Words& words, const void*) {
  program_has_freed = true;
  return call_with(binding.real, words);
}

int on_look_up(const Binding& binding, const Words& words, const void*);

// cuGetProcAddress is asked for names with no suffix. No version of these has over six arguments.
constexpr Routine kAllocators[] = {
    {"cuGetProcAddress", on_look_up, 6},  {"cuGetProcAddress_v2", on_look_up, 6},
    {"cuMemAlloc", on_allocate, 6},       {"cuMemAlloc_v2", on_allocate, 6},
    {"cuMemAllocPitch", on_allocate, 6},  {"cuMemAllocPitch_v2", on_allocate, 6},
    {"cuMemAllocAsync", on_allocate, 6},  {"cuMemAllocFromPoolAsync", on_allocate, 6},
    {"cuMemCreate", on_allocate, 6},      {"cuMemRelease", on_free, 6},
    {"cuMemFree", on_free, 6},            {"cuMemFree_v2", on_free, 6},
};

int on_look_up(const Binding& binding, const Words& words, const void*) {
  const int status = call_with(binding.real, words);
  const Routine* const routine = status ? nullptr : find_routine(kAllocators, reinterpret_cast<const char*>(words[0]));
  if (void** const found = reinterpret_cast<void**>(words[1]); routine && *found) *found = bind(*routine, *found);
  return status;
}

}  // namespace
}  // namespace subcuber::blas

// Loads each compiled module once in each context, and fetches it from the `subcuber run` process to do so.
#pragma once

#include <map>
#include <mutex>

#include "messages.hpp"

namespace subcuber::blas {
namespace {

// Some of these attributes take the driver a millisecond.
Card card_of(CUdevice device) {
  static std::mutex mutex;
  static auto& known = *new std::map<CUdevice, Card>;
  const std::lock_guard lock(mutex);
  if (const auto found = known.find(device); found != known.end()) return found->second;
  const auto attribute = [device](CUdevice_attribute name) {
    int value;
    if (driver().cuDeviceGetAttribute(&value, name, device)) throw Failure("the driver does not describe the GPU");
    return value;
  };
  Card card{{},
            attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
            attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
            attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
            attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
            attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
            attribute(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)};
  driver().cuDeviceGetName(card.name, sizeof(card.name), device);
  return known[device] = card;
}

// Throws Failure. A module is never unloaded, since a graph may need it, and a program may multiply in its own destructors.
CUfunction load_function(const Queue& queue, const std::string& module_name, const char* name) {
  struct Module {
    CUmodule handle;
    std::string cubin;
    std::map<std::string, CUfunction, std::less<>> functions;
  };
  static std::mutex mutex;
  static auto& modules = *new std::map<std::pair<unsigned long long, std::string>, Module>;
  const std::lock_guard lock(mutex);
  Module& module = modules[{queue.context_id, module_name}];
  if (const auto found = module.functions.find(name); found != module.functions.end()) return found->second;

  constexpr Reason kNotLoaded = "the driver could not load the kernel";
  const RelaxedCapture relaxed;
  if (!module.handle) {
    ModuleRequest request{{}, card_of(queue.device)};
    module_name.copy(request.name, sizeof(request.name));
    Connection connection(Connection::kModule);
    connection.write(request);
    module.cubin = connection.read_to_end();
    if (module.cubin.empty() || driver().cuModuleLoadData(&module.handle, module.cubin.data())) throw Failure(kNotLoaded);
  }
  CUfunction function;
  if (driver().cuModuleGetFunction(&function, module.handle, name)) throw Failure(kNotLoaded);
  return module.functions[name] = function;
}

// For the small kernels of kernels/, which take one struct.
template <class Argument>
int launch_small(CUfunction function, unsigned ctas, unsigned threads, CUstream stream, Argument argument) {
  const CUlaunchConfig config{ctas, 1, 1, threads, 1, 1, 0, stream, nullptr, 0};
  void* arguments[] = {&argument};
  return driver().cuLaunchKernelEx(&config, function, arguments, nullptr);
}

}  // namespace
}  // namespace subcuber::blas

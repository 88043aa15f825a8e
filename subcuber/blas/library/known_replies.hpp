// Asks about each shape once, loads its kernel, and remembers the reply.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "messages.hpp"

namespace subcuber::blas {
namespace {

using SharedReply = std::shared_ptr<const PlanReply>;

PlanRequest request_for(const Product& product, const Queue& queue, int step, bool wants_only_size) {
  PlanRequest request{queue.context_id, {}, product.size, step, product.flags, product.is_gram, {}, wants_only_size, {}};
  std::memcpy(request.type, product.type->name, sizeof(request.type));
  const void* const matrices[] = {product.a, product.b, product.c};
  for (int i = 0; i < 3; ++i) request.is_aligned[i] = host::is_aligned(matrices[i], host::kAlignment);
  return request;
}

Card card_of(CUdevice device) {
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
            attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)};
  driver().cuDeviceGetName(card.name, sizeof(card.name), device);
  return card;
}

class KnownReplies {
 public:
  // Null if it has not been asked.
  SharedReply find(const PlanRequest& request) {
    const std::lock_guard lock(replies_mutex_);
    const auto found = replies_.find(request);
    return found == replies_.end() ? nullptr : found->second;
  }

  // Waits for the kernel's compile. Any failure passes the call on.
  SharedReply ask(const PlanRequest& request, const Queue& queue) {
    auto reply = std::make_shared<PlanReply>();
    try {
      const Card card = card_of(queue.device);
      Connection connection(Connection::kProduct);
      connection.write(request), connection.write(card);
      Reader(connection.read_to_end()).read(*reply);
      reply->multiprocessors = card.multiprocessors;
      for (LoadedPart& part : reply->parts) load(part, queue);
    } catch (const Failure& failure) {
      reply->text = failure.what();
      reply->parts.clear();
    }
    const std::lock_guard lock(replies_mutex_);
    if (replies_.size() == kMostReplies) replies_.erase(replies_.begin());
    return replies_.emplace(request, reply).first->second;
  }

 private:
  static constexpr size_t kMostReplies = 16384;

  struct AsBytes {
    static std::string_view of(const PlanRequest& each) { return {reinterpret_cast<const char*>(&each), sizeof(each)}; }
    size_t operator()(const PlanRequest& each) const { return std::hash<std::string_view>()(of(each)); }
    bool operator()(const PlanRequest& one, const PlanRequest& other) const { return of(one) == of(other); }
  };

  void load(LoadedPart& part, const Queue& queue) {
    const std::lock_guard lock(modules_mutex_);
    const RelaxedCapture relaxed;
    constexpr Reason kNotLoaded = "the driver could not load the kernel";
    Module& module = modules_[{queue.context_id, part.digest}];
    if (!module.handle) {
      module.cubin = std::move(part.cubin);
      if (driver().cuModuleLoadData(&module.handle, module.cubin.data())) throw Failure(kNotLoaded);
    }
    std::string().swap(part.cubin);
    for (const std::string& name : part.function_names) {
      CUfunction handle;
      if (driver().cuModuleGetFunction(&handle, module.handle, name.c_str())) throw Failure(kNotLoaded);
      part.functions.push_back({handle, part.tensor_map_count, part.bases.size()});
    }
  }

  // Never unloaded: a graph may need it.
  struct Module {
    CUmodule handle;
    std::string cubin;
  };

  std::mutex replies_mutex_, modules_mutex_;
  std::unordered_map<PlanRequest, SharedReply, AsBytes, AsBytes> replies_;
  std::map<std::pair<unsigned long long, std::string>, Module> modules_;
};

// Never destroyed, since a program may multiply in its own destructors.
KnownReplies& known_replies() {
  static KnownReplies* const replies = new KnownReplies;
  return *replies;
}

}  // namespace
}  // namespace subcuber::blas

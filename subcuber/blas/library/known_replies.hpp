// Asks about each shape once, loads its kernel, and remembers the reply.
#pragma once

#include <unordered_map>

#include "math_modes.hpp"
#include "staging.hpp"

namespace subcuber::blas {
namespace {

using SharedReply = std::shared_ptr<const PlanReply>;

PlanRequest request_for(const Staging& staging, const Queue& queue, int step, bool wants_only_size) {
  const Product product = staging.inner();
  PlanRequest request{queue.context_id, {}, product.size, int64_t(staging.bytes()), step, product.flags, product.is_gram,
                      product.allows_tf32, product.is_in_solve, wants_determinism(), {}, wants_only_size};
  std::memcpy(request.type, product.type->name, sizeof(request.type));
  const void* const matrices[] = {product.a, product.b, product.c};
  for (int i = 0; i < 3; ++i) request.is_aligned[i] = host::is_aligned(matrices[i], host::kAlignment);
  return request;
}

class KnownReplies {
 public:
  // A new request waits for its kernel's compile. Any failure passes the call on.
  SharedReply get(const PlanRequest& request, const Queue& queue) {
    std::unique_lock lock(mutex_);
    if (const auto found = replies_.find(request); found != replies_.end()) return found->second;
    lock.unlock();
    auto reply = std::make_shared<PlanReply>();
    try {
      const Card card = card_of(queue.device);
      Connection connection(Connection::kProduct);
      connection.write(request), connection.write(card);
      Reader(connection.read_to_end()).read(*reply);
      reply->multiprocessors = card.multiprocessors;
      for (LoadedPart& part : reply->parts) {
        for (const std::string& name : part.function_names) {
          part.functions.push_back({load_function(queue, part.module, name.c_str()), part.tensor_map_count, part.bases.size()});
        }
      }
    } catch (const Failure& failure) {
      reply->text = failure.what();
      reply->parts.clear();
    }
    lock.lock();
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

  std::mutex mutex_;
  std::unordered_map<PlanRequest, SharedReply, AsBytes, AsBytes> replies_;
};

// Never destroyed, since a program may multiply in its own destructors.
KnownReplies& known_replies() {
  static KnownReplies* const replies = new KnownReplies;
  return *replies;
}

}  // namespace
}  // namespace subcuber::blas

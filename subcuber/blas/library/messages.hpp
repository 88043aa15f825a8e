// What the library asks about a product, and what it is told. wire.py has the same fields in the same order.
#pragma once

#include <string_view>

#include "connection.hpp"
#include "driver_api.hpp"

namespace subcuber::blas {
namespace {

struct PlanRequest {
  unsigned long long context_id;
  char type[8];
  subcuber_problem size;
  int64_t staged_bytes;
  int step, flags;
  bool is_gram, allows_tf32, is_in_solve, wants_determinism;
  bool is_aligned[3];  // A, B and C
  bool wants_only_size;
};
static_assert(std::has_unique_object_representations_v<PlanRequest>, "requests are compared as bytes");

// The `subcuber run` process opens no GPU of its own, and its GPUs may be numbered otherwise.
struct Card {
  char name[256];
  int major, minor, multiprocessors, memory_kilohertz, memory_bus_bits, f64_ratio;
};

struct ModuleRequest {
  char name[64];
  Card card;
};

// It is like `host::Part`, with its counts known only at run time.
struct LoadedPart {
  using Params = RoomyParams;
  std::string module;
  std::vector<std::string> function_names;
  size_t tensor_map_count;
  std::vector<host::Base> bases;
  std::vector<host::TensorMapKind> tensor_maps;
  std::vector<host::Enqueue> enqueues;
  int start_event;
  bool uses_pdl;

  std::vector<Function> functions;
};

struct PanelSizes {
  std::array<int64_t, 4> offsets;  // of its A, B, C and bias, in bytes
  std::vector<host::Sizes> parts;
};

struct PlanReply {
  std::string text;  // with no parts, why cuBLAS runs
  size_t workspace_bytes;  // the staged matrices come last
  int64_t cublas_nanoseconds;  // as predicted, or 0
  bool is_guarded;
  int64_t launches_before_c;  // so many leave C as it was
  std::vector<LoadedPart> parts;
  std::vector<PanelSizes> panels;
  int multiprocessors;
};

// Numbers take 64 bits. A string, list or record starts with its length.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  void read(PlanReply& reply) {
    record(reply.text, reply.workspace_bytes, reply.cublas_nanoseconds, reply.is_guarded, reply.launches_before_c, reply.parts,
           reply.panels);
  }

 private:
  void read(LoadedPart& part) {
    record(part.module, part.function_names, part.tensor_map_count, part.bases, part.tensor_maps,
           part.enqueues, part.start_event, part.uses_pdl);
    if (part.bases.size() > kMostBuffers) throw Failure("the kernel has too many buffers");
  }
  void read(PanelSizes& panel) { record(panel.offsets, panel.parts); }
  void read(host::Sizes& sizes) { record(sizes.matrices, sizes.scalars, sizes.tensor_maps, sizes.ctas); }
  void read(host::TensorMapKind& map) { record(map.buffer, map.element_bytes, map.length, map.lines, map.swizzled); }
  void read(host::Enqueue& each) {
    record(each.function, each.threads, each.shared_bytes, each.work, each.stream, each.waits, each.event);
  }
  void read(Work& work) {
    std::array<int, sizeof(Work) / sizeof(int)> numbers;
    read(numbers);
    std::memcpy(&work, numbers.data(), sizeof(work));
  }
  void read(std::string& text) { text = take(number()); }

  template <class Item>
  void read(std::vector<Item>& items) {
    items.resize(number());
    for (Item& item : items) read(item);
  }

  template <class Item, size_t kCount>
  void read(std::array<Item, kCount>& items) {
    std::apply([this](auto&... each) { record(each...); }, items);
  }

  template <class Number>
  void read(Number& value) {
    value = Number(number());
  }

  template <class... Fields>
  void record(Fields&... fields) {
    Connection::require(number() == sizeof...(fields));
    (read(fields), ...);
  }

  int64_t number() {
    int64_t value;
    std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    return value;
  }

  std::string_view take(size_t count) {
    Connection::require(count <= rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace
}  // namespace subcuber::blas

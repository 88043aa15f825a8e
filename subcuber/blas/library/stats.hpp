// Counts calls for `--report`, in memory that all of the command's processes share with stats.py. So the counts
// outlast a process that is killed.
#pragma once

#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>

#include <kernels/stopwatch.cuh>

#include "connection.hpp"
#include "product.hpp"

namespace subcuber::blas {
namespace {

struct StatsRow {
  std::atomic<uint64_t> key, calls;  // the key is a hash of the rest, and 0 in a free row
  int64_t kind, m, n, k, batch;
  stopwatch::Totals totals;
  char routine[8], type[8], text[136];
};
static_assert(sizeof(StatsRow) == 256 && std::atomic<uint64_t>::is_always_lock_free);

class Stats {
 public:
  Stats() {
    const char* const wanted = std::getenv("SUBCUBER_RUN_REPORT");
    if (!wanted || std::strcmp(wanted, "1")) return;
    try {
      const int file = Connection(Connection::kStats).read_file_descriptor();
      struct stat about;
      void* const memory =
          fstat(file, &about) ? MAP_FAILED : mmap(nullptr, about.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
      close(file);
      if (memory != MAP_FAILED) rows = static_cast<StatsRow*>(memory), bytes = about.st_size;
    } catch (const Failure&) {  // nobody is left to report
    }
  }

  // Small products have a section of their own, so that they crowd out no others. The third is for calls whose
  // section is full, which are counted without their shapes.
  StatsRow* row(const Call& call, const Outcome& outcome) const {
    if (!rows) return nullptr;
    const subcuber_problem& size = call.product.size;
    StatsRow* const own =
        find(outcome.text == kSmall || outcome.text == kOtherType, call, {size.m, size.n, size.k, size.batch}, outcome);
    return own ? own : find(2, call, {kNoShape, kNoShape, kNoShape, kNoShape}, outcome);
  }

  StatsRow* count(const Call& call, const Outcome& outcome) const {
    StatsRow* const own = row(call, outcome);
    if (own) ++own->calls;
    return own;
  }

  // The first row has only the most workspace that one process has held, in place of its calls.
  void note_memory(size_t held) const {
    for (uint64_t most = rows->calls; most < held && !rows->calls.compare_exchange_weak(most, held);) continue;
  }

  StatsRow* rows = nullptr;
  size_t bytes = 0;

 private:
  static constexpr int kProbes = 16;
  static constexpr int64_t kNoShape = INT64_MIN;

  // Each process has rows of its own, since two GPUs' additions to the host's memory are not atomic to each other.
  StatsRow* find(int section, const Call& call, std::array<int64_t, 4> shape, const Outcome& outcome) const {
    const char *const routine = call.binding.routine->name, *const type = call.product.type ? call.product.type->name : "";
    const std::string_view numbers(reinterpret_cast<const char*>(&shape), sizeof(shape));
    const size_t count = (bytes / sizeof(StatsRow) - 1) / 3;
    uint64_t key = getpid();
    for (std::string_view each : std::initializer_list<std::string_view>{routine, type, numbers, outcome.text}) {
      key = key * 31 + std::hash<std::string_view>()(each);
    }
    key += !key;
    for (int probe = 0; probe < kProbes; ++probe) {
      StatsRow& row = rows[1 + section * count + (key + probe) % count];
      uint64_t found = row.key;
      if (!found && row.key.compare_exchange_strong(found, key)) {
        row.kind = outcome.kind, row.m = shape[0], row.n = shape[1], row.k = shape[2], row.batch = shape[3];
        copy(routine, row.routine), copy(type, row.type), copy(outcome.text, row.text);
        return &row;
      }
      if (found == key) return &row;
    }
    return nullptr;
  }

  template <size_t kSize>
  static void copy(std::string_view text, char (&field)[kSize]) {
    text.copy(field, kSize);
  }
};

const Stats& stats() {
  static const Stats shared;
  return shared;
}

}  // namespace
}  // namespace subcuber::blas

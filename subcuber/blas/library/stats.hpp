// Counts calls for `--report`, in memory that all of the command's processes share with report.py. So the counts
// outlast a process that is killed.
#pragma once

#include <sys/mman.h>
#include <sys/stat.h>

#include "take.hpp"

namespace subcuber::blas {
namespace {

struct StatsRow {
  std::atomic<uint64_t> key, calls;  // the key is a hash of the rest, and 0 in a free row
  int64_t kind, m, n, k, batch;
  char routine[32], type[8], text[160];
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
      if (memory != MAP_FAILED) rows_ = static_cast<StatsRow*>(memory), section_ = about.st_size / sizeof(StatsRow) / 3;
    } catch (const Failure&) {  // nobody is left to report
    }
  }

  // Small products have a section of their own, so that they crowd out no others. The third is for calls whose
  // section is full, which are counted without their shapes.
  void count(const char* routine, const Product& product, const Outcome& outcome) const {
    if (!rows_) return;
    const char* const type = product.type ? product.type->name : "";
    const subcuber_problem& size = product.size;
    const int section = outcome.text == kSmall || outcome.text == kOtherType ? 1 : 0;
    if (!count_in(section, routine, type, {size.m, size.n, size.k, size.batch}, outcome)) {
      count_in(2, routine, type, {kNoShape, kNoShape, kNoShape, kNoShape}, outcome);
    }
  }

 private:
  static constexpr int kProbes = 16;
  static constexpr int64_t kNoShape = INT64_MIN;

  bool count_in(int section, const char* routine, const char* type, std::array<int64_t, 4> shape,
                const Outcome& outcome) const {
    const std::string_view numbers(reinterpret_cast<const char*>(&shape), sizeof(shape));
    uint64_t key = 0;
    for (std::string_view each : std::initializer_list<std::string_view>{routine, type, numbers, outcome.text}) {
      key = key * 31 + std::hash<std::string_view>()(each);
    }
    key += !key;
    for (int probe = 0; probe < kProbes; ++probe) {
      StatsRow& row = rows_[section * section_ + (key + probe) % section_];
      uint64_t found = row.key;
      if (!found && row.key.compare_exchange_strong(found, key)) {
        row.kind = outcome.kind, row.m = shape[0], row.n = shape[1], row.k = shape[2], row.batch = shape[3];
        copy(routine, row.routine), copy(type, row.type), copy(outcome.text, row.text);
      } else if (found != key) {
        continue;
      }
      ++row.calls;
      return true;
    }
    return false;
  }

  template <size_t kSize>
  static void copy(std::string_view text, char (&field)[kSize]) {
    text.copy(field, kSize);
  }

  StatsRow* rows_ = nullptr;
  size_t section_ = 0;
};

const Stats& stats() {
  static const Stats shared;
  return shared;
}

}  // namespace
}  // namespace subcuber::blas

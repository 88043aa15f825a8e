// The form in which a Plan reaches the GPU. Generated sources hold the tables; the skeletons walk them.
#pragma once

#include <subcuber/vector.cuh>

namespace subcuber {

// The first six are matrices of blocks. The others hold one tile, in the order of the threads' accumulators.
enum Place { kA, kB, kC, kASums, kBSums, kPartials, kAccumulator, kRegisterSlot, kCtaSlot, kTileSlot };

// Rows or columns that are whole, aligned 16-byte vectors; or any strides at all.
enum Layout { kRowMajor, kColumnMajor, kStrided };

template <Layout... kLayouts>
struct BufferLayouts {
  template <Place kPlace>
  static constexpr Layout of = [] {
    constexpr Layout layouts[] = {kLayouts...};
    return layouts[kPlace];
  }();
};

struct Range {
  int first, end;
};

// A block, or a slot whose number is `row`.
struct Location {
  Place place;
  int row, col;
};

template <class Acc>
struct Term {
  Acc coefficient;
  Location source;
};

enum Operation { kProduct, kCombine };

// kProduct: accumulator = keep * accumulator + sum(terms) x sum(b_terms), where keep is 0 or 1.
// kCombine: target = keep * accumulator + sum(terms).
template <class Acc>
struct Step {
  Operation operation;
  Acc keep;
  Range terms, b_terms;
  Location target;
};

// A routine's input at an offset is the sum of the terms, each shifted by that offset. Its outputs are stored
// at their offsets from the target. With the routine's kReadsLoneBlocks, there is one term, and its coefficient is 1.
struct Job {
  Range terms;
  Location target;
};

struct JobGroup {
  int routine;
  Range jobs;
};

template <class Acc>
struct Tables {
  const Term<Acc>* terms;
  const Step<Acc>* steps;
  const Range* programs;  // of steps
  const Job* jobs;
  const JobGroup* job_groups;
};

template <int kNumber, class Routine> struct Numbered {};
template <class... Entries> struct Routines { static constexpr int kCount = sizeof...(Entries); };

}  // namespace subcuber

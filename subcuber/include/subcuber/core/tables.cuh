// The form in which a Plan reaches the GPU. Generated sources hold the tables; the skeletons walk them.
#pragma once

#include <subcuber/core/vector.cuh>

namespace subcuber {

// A buffer's place is its number among those that the Plan declares, of which A, B and C come first. The negative
// places hold one tile, in the order of the threads' accumulators.
enum Place : int { kAccumulator = -4, kRegisterSlot, kCtaSlot, kTileSlot, kA, kB, kC };

// Rows or columns that are whole, aligned 16-byte vectors; or any strides at all.
enum Layout { kRowMajor, kColumnMajor, kStrided };

// What a compile knows of a buffer. plan/buffers.py describes each member. Its blocks have the shape of kSide's.
template <class Element_, Layout kLayout_, Place kSide_, int kGridCols_, bool kIsReused_, bool kIsTiled_>
struct Buffer {
  using Element = Element_;
  static constexpr Layout kLayout = kLayout_;
  static constexpr Place kSide = kSide_;
  static constexpr int kGridCols = kGridCols_;
  static constexpr bool kIsReused = kIsReused_, kIsTiled = kIsTiled_;
};

template <class... Buffers> struct BufferList {};
template <int kPlace, class List> struct BufferAt;
template <class First, class... Rest> struct BufferAt<0, BufferList<First, Rest...>> : First {};
template <int kPlace, class First, class... Rest>
struct BufferAt<kPlace, BufferList<First, Rest...>> : BufferAt<kPlace - 1, BufferList<Rest...>> {};
template <class Plan, Place kPlace> using Kind = BufferAt<kPlace, typename Plan::Kinds>;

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

enum OpKind { kProduct, kCombine };

// kProduct: accumulator = keep * accumulator + sum(terms) x sum(b_terms), where keep is 0 or 1. The target's row and
// column name a block of C: a tile that is all padding there does not need the product.
// kCombine: target = keep * accumulator + sum(terms).
template <class Acc>
struct Op {
  OpKind kind;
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
  const Op<Acc>* ops;
  const Range* programs;  // of ops
  const Job* jobs;
  const JobGroup* job_groups;
};

// The policies that a Plan may name. core/output.cuh and programs/items.cuh define them.
struct PlainEpilogue;
template <class Engine> struct AllTiles;
template <class Engine> struct LowerTiles;

template <int kNumber, class Routine> struct Numbered {};
template <class... Entries> struct Routines { static constexpr int kCount = sizeof...(Entries); };

}  // namespace subcuber

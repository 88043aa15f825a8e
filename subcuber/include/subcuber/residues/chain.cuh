// One tile in one plane, as a Plan's Chain drives it. The accumulators hold sums that are not reduced. A slot holds
// their residues as bytes, in a quarter of the registers.
//
// An engine has kAccumulators, `start`, `multiply`, and `store`, which asks for the bytes of each 16 of its accumulators.
#pragma once

#include <subcuber/core/scalars.cuh>
#include <subcuber/programs/items.cuh>
#include <subcuber/residues/modular.cuh>
#include <subcuber/residues/storage.cuh>

namespace subcuber::residues {

// The terms that a Chain's sums are written in.
struct Accumulator {};
template <int kNumber> struct Slot {};
template <class Value> struct Times { Coefficient coefficient; };
SUBCUBER_DEVICE Times<Accumulator> operator*(Coefficient coefficient, Accumulator) { return {coefficient}; }
template <int kNumber>
SUBCUBER_DEVICE Times<Slot<kNumber>> operator*(Coefficient coefficient, Slot<kNumber>) { return {coefficient}; }

// The first chunks of a product's operands, for one tile.
struct Operands {
  const unsigned char *a, *b;
};

template <class Plan>
SUBCUBER_DEVICE Operands operands_of(const Params<Plan>& params, const Work& work, const Item& item, int op) {
  const auto tables = Plan::tables();
  const Location &a = tables.terms[tables.ops[op].terms.first].source,
                 &b = tables.terms[tables.ops[op].b_terms.first].source;
  // A Gram matrix's B is A's own planes. Conjugating a number exchanges its two.
  const bool exchanges = Plan::kSkipsUpper && kIsComplex<typename Plan::Acc> && is_hermitian(params.flags);
  return {Blocks<Plan, Plan::kASums>(params, work, item.batch).start(item.plane, a) +
              size_t(item.origin.row) * params.block_k,
          Blocks<Plan, Plan::kBSums>(params, work, item.batch).start(item.plane ^ exchanges, b) +
              size_t(item.origin.col) * params.block_k};
}

template <class Plan, class Engine>
class Tile {
  static constexpr int kCount = Engine::kAccumulators;
  // The products of this many chunks leave room in 32 bits for a few residues more.
  static constexpr int kMostChunks = 512;

 public:
  SUBCUBER_DEVICE Tile(Engine& engine, unsigned (&accumulators)[kCount], const Params<Plan>& params, const Work& work,
                       const Item& item)
      : engine_(engine),
        accumulators_(accumulators),
        params_(params),
        work_(work),
        item_(item),
        plane_(Plan::plane(item.plane)) {}

  // `op` counts from the start of the program, whose row of the table names the blocks.
  SUBCUBER_DEVICE void multiply(int op, bool accumulate) {
    Operands operands = operands_of(params_, work_, item_, item_.ops.first + op);
    if (!accumulate) chunks_ = 0;
    SUBCUBER_NO_UNROLL for (int left = params_.block_k / kChunkSide; left > 0; left -= kMostChunks, accumulate = true) {
      const int count = min(left, kMostChunks);
      if ((chunks_ += count) > kMostChunks) {
        stay_a_branch();
        SUBCUBER_UNROLL for (int i = 0; i < kCount; ++i) accumulators_[i] = plane_.modulus.fold(accumulators_[i]);
        chunks_ = count;
      }
      engine_.multiply(accumulators_, operands, count, accumulate);
      operands.a += count * kChunkBytes, operands.b += count * kChunkBytes;
    }
  }

  template <class... Terms>
  SUBCUBER_DEVICE void assign(Terms... terms) {
    SUBCUBER_UNROLL for (int i = 0; i < kCount; ++i) accumulators_[i] = sum(i, terms...);
    ++chunks_;  // more than the slots can have added
  }

  template <int kNumber, class... Terms>
  SUBCUBER_DEVICE void keep(Slot<kNumber>, Terms... terms) {
    SUBCUBER_UNROLL for (int word = 0; word < kCount / 4; ++word) slots_[kNumber][word] = bytes(word, terms...);
  }

  template <class... Terms>
  SUBCUBER_DEVICE void store(int op, Terms... terms) {
    const Location& target = Plan::tables().ops[item_.ops.first + op].target;
    unsigned char* block = Blocks<Plan, Plan::kResults>(params_, work_, item_.batch).start(item_.plane, target);
    engine_.store(block, item_.origin, params_.block_n, [&](int patch) SUBCUBER_INLINE {
      return uint4{bytes(4 * patch, terms...), bytes(4 * patch + 1, terms...), bytes(4 * patch + 2, terms...),
                   bytes(4 * patch + 3, terms...)};
    });
  }

 private:
  template <class... Terms>
  SUBCUBER_DEVICE unsigned bytes(int word, Terms... terms) const {
    const auto folded = [&](int i) { return plane_.modulus.fold(sum(i, terms...)); };
    const auto pair = [&](int i) { return plane_.modulus.reduce(folded(i), folded(i + 1)); };
    return __byte_perm(pair(4 * word), pair(4 * word + 2), 0x6420);
  }

  template <class... Terms>
  SUBCUBER_DEVICE unsigned sum(int i, Terms... terms) const {
    unsigned total = 0;
    ((total = plus(total, terms, i)), ...);
    return total;
  }

  // A dot product of bytes picks a slot's byte, or folds an accumulator, and multiplies and adds, in one instruction.
  SUBCUBER_DEVICE unsigned plus(unsigned total, Accumulator, int i) const { return total + accumulators_[i]; }
  SUBCUBER_DEVICE unsigned plus(unsigned total, Times<Accumulator> term, int i) const {
    const Four weights = term.coefficient * Four::from_bytes(plane_.modulus.byte_weights[0][0], plane_);
    return __dp4a(accumulators_[i], weights.bytes(), total);
  }
  template <int kNumber>
  SUBCUBER_DEVICE unsigned plus(unsigned total, Slot<kNumber>, int i) const {
    return __dp4a(slots_[kNumber][i / 4], 1u << i % 4 * 8, total);
  }
  template <int kNumber>
  SUBCUBER_DEVICE unsigned plus(unsigned total, Times<Slot<kNumber>> term, int i) const {
    return __dp4a(slots_[kNumber][i / 4], plane_[term.coefficient] << i % 4 * 8, total);
  }

  Engine& engine_;
  unsigned (&accumulators_)[kCount];
  const Params<Plan>& params_;
  const Work& work_;
  const Item& item_;
  const Plane plane_;
  unsigned slots_[Plan::kRegisterSlots + 1][kCount / 4];
  int chunks_ = 0;  // whose products the accumulators may hold
};

template <class Plan, class Engine>
SUBCUBER_DEVICE void run_chains(const Params<Plan>& params, const Work& work, Engine& engine) {
  unsigned accumulators[Engine::kAccumulators] = {};
  for_each_item<Plan, Engine>(params, work, blockIdx.x, gridDim.x, [&](const Item& next) SUBCUBER_INLINE {
    const Item item = engine.start(next);
    Tile<Plan, Engine> tile(engine, accumulators, params, work, item);
    Plan::Chain::run(tile);
  });
}

}  // namespace subcuber::residues

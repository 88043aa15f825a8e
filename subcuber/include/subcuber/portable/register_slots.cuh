// Postsums for a Plan whose innermost slots are registers. A register cannot be chosen at run time, so every
// combine takes all of them, with weight 0 for those that it does not name.
#pragma once

#include <subcuber/programs/combine.cuh>

namespace subcuber::portable {

template <class Plan, class Engine>
class RegisterSlots {
  using Acc = typename Plan::Acc;
  using Tile = Acc[Engine::kAccumulators];
  static constexpr int kSlots = Plan::kRegisterSlots;

  // The part of a combine's sum that is in registers, made value by value as it is read.
  struct Mix {
    const Tile& accumulators;
    const Tile (&slots)[kSlots];
    Acc keep, weights[kSlots];

    SUBCUBER_DEVICE Acc operator[](int i) const {
      Acc sum = keep != 0 ? keep * accumulators[i] : 0;
      SUBCUBER_UNROLL for (int s = 0; s < kSlots; ++s) {
        if (weights[s] != 0) sum += weights[s] * slots[s][i];
      }
      return sum;
    }
  };

 public:
  // An op names its registers before its slots in memory, and has none of those if its target is a register.
  SUBCUBER_DEVICE void combine(Engine& engine, Tile& accumulators, Op<Acc> op, const Params<Plan>& params,
                               const Item& item, int thread) {
    Mix mix{accumulators, slots_, op.keep, {}};
    SUBCUBER_NO_UNROLL for (int& t = op.terms.first; t < op.terms.end; ++t) {
      const Term<Acc>& term = Plan::tables().terms[t];
      if (term.source.place != kRegisterSlot) break;
      SUBCUBER_UNROLL for (int s = 0; s < kSlots; ++s) mix.weights[s] += term.source.row == s ? term.coefficient : 0;
    }
    if (op.target.place == kAccumulator || op.target.place == kRegisterSlot) {
      const int target = op.target.place == kAccumulator ? -1 : op.target.row;
      SUBCUBER_UNROLL for (int i = 0; i < Engine::kAccumulators; ++i) {
        const Acc sum = mix[i];
        if (target < 0) accumulators[i] = sum;
        SUBCUBER_UNROLL for (int s = 0; s < kSlots; ++s) slots_[s][i] = target == s ? sum : slots_[s][i];
      }
    } else {
      op.keep = 1;
      combine_to_memory<Plan>(engine, mix, op, params, item, thread);
    }
  }

 private:
  Tile slots_[kSlots] = {};
};

}  // namespace subcuber::portable

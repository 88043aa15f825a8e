// Hopper's floating-point kernel. It walks the Plan's tables, so one copy of the main loop serves every product.
#pragma once

#include <subcuber/guard/side_measure.cuh>
#include <subcuber/hopper/roles.cuh>
#include <subcuber/jobs/sums.cuh>
#include <subcuber/programs/combine.cuh>

namespace subcuber::hopper {

// A 16-bit fallback leaves out the corner that a Plan which measures on the side has finished.
template <class Plan>
SUBCUBER_DEVICE bool is_finished(const Params<Plan>& params, const Item& item) {
  if constexpr (Plan::kIsFallback && sizeof(typename Plan::Element) == 2) {
    const Coord corner = guard::status(params)->finished;
    return item.origin.row < corner.row && item.origin.col < corner.col;
  }
  return false;
}

// A product that the item does not need is run as a combine with no terms.
template <class Plan, class Engine, class Acc>
SUBCUBER_DEVICE bool multiplies(const Params<Plan>& params, const Item& item, const Op<Acc>& op) {
  return op.kind == kProduct && !(kSkipsPadding<Plan> && is_padding<Plan, Engine>(params, item, op.target));
}

// Where an operand is the scaled copy of a block, its last term is the block itself, which serves if no line is scaled.
template <class Plan>
SUBCUBER_DEVICE int term_to_load(const Params<Plan>& params, Range terms, Place side) {
  if constexpr (Plan::kMeasuresOnTheSide) {
    if (terms.end - terms.first > 1 && !guard::status(params)->is_scaled[side]) return terms.end - 1;
  }
  return terms.first;
}

// Asks L2 for the slots that the combines from op `next` on will load.
template <class Plan, class Engine>
SUBCUBER_DEVICE void prefetch_slots(const Params<Plan>& params, const Item& item, int next) {
  using Slot = Slots<Plan, Engine>;
  const auto tables = Plan::tables();
  SUBCUBER_NO_UNROLL for (; next < item.ops.end && tables.ops[next].kind == kCombine; ++next) {
    SUBCUBER_NO_UNROLL for (int t = tables.ops[next].terms.first; t < tables.ops[next].terms.end; ++t) {
      const char* slot = Slot::address(params, tables.terms[t].source, item);
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(slot), "n"(Slot::kBytes));
    }
  }
}

template <class Plan, class Engine>
SUBCUBER_DEVICE void produce(const Params<Plan>& params, const Work& work, typename Engine::Pipeline& pipeline) {
  const auto tables = Plan::tables();
  for_each_item<Plan, Engine>(params, work, blockIdx.x, gridDim.x, [&](const Item& item) SUBCUBER_INLINE {
    if (is_finished(params, item)) return;
    const auto operand = [&](Range terms, bool is_a) {
      const Location& block = tables.terms[term_to_load(params, terms, is_a ? kA : kB)].source;
      const int batch = params.matrices[block.place].batch_stride ? item.batch : 0;
      const int line =
          is_a ? block.row * params.block_m + item.origin.row : block.col * params.block_n + item.origin.col;
      return TmaOperand{&params.maps[block.place], line, (is_a ? block.col : block.row) * params.block_k, batch};
    };
    SUBCUBER_NO_UNROLL for (int s = item.ops.first; s < item.ops.end; ++s) {
      if (!multiplies<Plan, Engine>(params, item, tables.ops[s])) continue;
      const TmaOperand a = operand(tables.ops[s].terms, true);
      TmaOperand b = operand(tables.ops[s].b_terms, false);
      SUBCUBER_NO_UNROLL for (int turn = 0; turn < Engine::kTurns; ++turn, b.line += Engine::kTileN) {
        SUBCUBER_NO_UNROLL for (int k = 0; k < params.block_k; k += Engine::kTileK) {
          pipeline.wait_until_empty();
          pipeline.expect_loads();
          Engine::load_stage(pipeline, a, b, k);
          pipeline.advance();
        }
        if (Slots<Plan, Engine>::kExist && turn == 0) prefetch_slots<Plan, Engine>(params, item, s + 1);
      }
    }
  });
}

template <class Plan, class Engine>
SUBCUBER_DEVICE void run_programs(const Params<Plan>& params, const Work& work, typename Engine::Pipeline& pipeline,
                                  int thread) {
  Engine engine(pipeline, thread);
  typename Plan::Acc accumulators[Engine::kAccumulators] = {};
  const int k_tiles = params.block_k / Engine::kTileK;
  for_each_item<Plan, Engine>(params, work, blockIdx.x, gridDim.x, [&](const Item& item) SUBCUBER_INLINE {
    if (is_finished(params, item)) return;
    SUBCUBER_NO_UNROLL for (int s = item.ops.first; s < item.ops.end; ++s) {
      const auto& op = Plan::tables().ops[s];
      if (multiplies<Plan, Engine>(params, item, op)) engine.multiply(accumulators, k_tiles, op.keep != 0);
      else combine<Plan>(engine, accumulators, op, params, item, opaque(thread));
    }
  });
  engine.finish();
}

template <class Plan, class Engine>
SUBCUBER_DEVICE void run(const Params<Plan>& params, const Work& work) {
  using Pipeline = typename Engine::Pipeline;
  take_roles<Engine>(
      [&](Pipeline& pipeline) SUBCUBER_INLINE { produce<Plan, Engine>(params, work, pipeline); },
      [&](unsigned warp, unsigned warps) SUBCUBER_INLINE {
        if constexpr (Plan::kMeasuresOnTheSide) guard::run_measuring_jobs(params, work, warp, warps);
        else run_side_jobs<Plan>(params, work, warp, warps);
      },
      [&](Pipeline& pipeline) SUBCUBER_INLINE { run_programs<Plan, Engine>(params, work, pipeline, threadIdx.x - 128); });
}

}  // namespace subcuber::hopper

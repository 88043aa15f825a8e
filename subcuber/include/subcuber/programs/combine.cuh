// Postsums: sends a linear combination of the accumulator and slots to the accumulator, a slot or a block.
//
// An engine says where its accumulators lie. They come in runs of kRun neighbours in a row: run r starts at
// origin(thread) + run_offset(r) within the item, and its element e is accumulator run_index(r, e).
// With kStagesOutput, the engine stores chunks of a 16-bit C itself.
#pragma once

#include <subcuber/core/output.cuh>
#include <subcuber/programs/slots.cuh>

namespace subcuber {

// to[i] = keep * accumulators[first + i]. An accumulator that is not kept may hold anything, a NaN too.
template <int N, class Acc, class Accumulators>
SUBCUBER_DEVICE void take_kept(Acc* to, Acc keep, const Accumulators& accumulators, int first) {
  if (has_same_bits(keep, Acc(0))) {
    stay_a_branch();
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) to[i] = 0;
  } else if (sizeof(Acc) == 8 && has_same_bits(with_sign_flipped_by(keep, keep), Acc(1))) {
    stay_a_branch();  // an f64 multiplication would stall the tensor cores, whose pipe it shares
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) to[i] = with_sign_flipped_by(keep, accumulators[first + i]);
  } else {
    stay_a_branch();
    SUBCUBER_UNROLL for (int i = 0; i < N; ++i) to[i] = keep * accumulators[first + i];
  }
}

// Whether the engine's chunks are aligned squares, which it can also store transposed.
template <class Engine, class = void> constexpr bool kMirrorsChunks = false;
template <class Engine> constexpr bool kMirrorsChunks<Engine, decltype(void(&Engine::chunk_origin))> = true;

template <class Plan, class Engine>
SUBCUBER_DEVICE void store_result(Engine& engine, const Params<Plan>& params, const Item& item, Coord tile, int thread,
                                  int chunk, const typename Slots<Plan, Engine>::Chunk& values) {
  using Epilogue = typename Plan::Epilogue;
  constexpr int kChunk = Slots<Plan, Engine>::kChunk, kRuns = kChunk / Engine::kRun;
  constexpr bool kIsStaged = Engine::kStagesOutput && sizeof(typename Plan::Element) == 2 && Plan::kResults == kC;
  constexpr bool kIsBoxed = kIsStaged && Kind<Plan, kC>::kLayout == kRowMajor;
  const Coord origin = tile + Engine::origin(thread);
  const auto offset = [&](int run) { return Engine::run_offset(chunk * kRuns + run); };
  Vector<typename Plan::Acc, Engine::kRun> runs[kRuns];
  SUBCUBER_UNROLL for (int r = 0; r < kRuns; ++r) {
    SUBCUBER_UNROLL for (int e = 0; e < Engine::kRun; ++e) runs[r][e] = values[Engine::run_index(r, e)];
  }
  if constexpr (Plan::kResults == kC) {
    if (Epilogue::scales_back(params, tile)) {
      stay_a_branch();
      SUBCUBER_UNROLL for (int r = 0; r < kRuns; ++r) {
        runs[r] = Epilogue::scaled_back(params, item.batch, origin + offset(r), runs[r]);
      }
    }
    if constexpr (Plan::kIsGram) {
      bool meets_diagonal = tile.col + Engine::kItemN > tile.row;
      if constexpr (kIsBoxed && kMirrorsChunks<Engine>) {
        const Coord box = tile + engine.chunk_origin(chunk);
        if (box.col > box.row) return;
        meets_diagonal = box.col == box.row;
      }
      if (meets_diagonal || !mirrors_plainly(params)) {
        // Through local memory, so that this can be a loop: unrolled, it would be most of the kernel.
        Vector<typename Plan::Acc, Engine::kRun> parked[kRuns];
        SUBCUBER_UNROLL for (int r = 0; r < kRuns; ++r) parked[r] = runs[r];
        SUBCUBER_NO_UNROLL for (int r = 0; r < kRuns; ++r) store_output(params, item.batch, origin + offset(r), parked[r]);
        return;
      }
    }
    if (has_factor(params)) {
      stay_a_branch();
      SUBCUBER_UNROLL for (int r = 0; r < kRuns; ++r) runs[r] = times_alpha(params, runs[r]);
    }
    if constexpr (Plan::kIsGram && kIsBoxed && kMirrorsChunks<Engine>) {
      engine.template store_chunk<true>(params.maps[kC], item.batch, tile, chunk, runs);
    } else if constexpr (Plan::kIsGram) {
      SUBCUBER_UNROLL for (int r = 0; r < kRuns; ++r) store_mirror_image(params, item.batch, origin + offset(r), runs[r]);
    } else if (has_addend(params)) {
      SUBCUBER_UNROLL for (int r = 0; r < kRuns; ++r) {
        runs[r] = plus_addend<Epilogue>(params, item.batch, origin + offset(r), runs[r]);
      }
    }
  }
  if constexpr (kIsBoxed) {
    engine.store_chunk(params.maps[kC], item.batch, tile, chunk, runs);
  } else if constexpr (kIsStaged) {
    engine.store_unaligned_chunk(Cursor<Plan, kC>(params.matrices[kC], item.batch, tile), thread, chunk, runs);
  } else {
    const Cursor<Plan, Plan::kResults> cursor(params.matrices[Plan::kResults], item.batch, origin);
    SUBCUBER_UNROLL for (int r = 0; r < kRuns; ++r) (cursor + offset(r)).store(runs[r]);
  }
}

// In place, and apart from the other targets: if their paths met, ptxas would copy the accumulators around.
template <class Plan, class Engine, class Acc>
SUBCUBER_DEVICE void combine_in_place(Acc (&accumulators)[Engine::kAccumulators], const Op<Acc>& op,
                                      const Params<Plan>& params, const Item& item, int thread) {
  using Slot = Slots<Plan, Engine>;
  take_kept<Engine::kAccumulators>(accumulators, op.keep, accumulators, 0);
  if (kSkipsPadding<Plan> && op.kind == kProduct) return;
  SUBCUBER_NO_UNROLL for (int t = op.terms.first; Slot::kExist && t < op.terms.end; ++t) {
    const Term<Acc>& term = Plan::tables().terms[t];
    char* slot = Slot::address(params, term.source, item);
    typename Slot::Loaded loaded[2] = {Slot::load(slot, thread, 0)};
    SUBCUBER_UNROLL for (int chunk = 0; chunk < Slot::kChunks; ++chunk) {
      if (chunk + 1 < Slot::kChunks) loaded[(chunk + 1) % 2] = Slot::load(slot, thread, chunk + 1);
      Slot::add(accumulators + chunk * Slot::kChunk, term.coefficient, loaded[chunk % 2]);
    }
  }
}

template <class Plan, class Engine, class Accumulators, class Acc>
SUBCUBER_DEVICE void combine_to_memory(Engine& engine, const Accumulators& accumulators, const Op<Acc>& op,
                                       const Params<Plan>& params, const Item& item, int thread) {
  using Slot = Slots<Plan, Engine>;
  const Term<Acc>* terms = Plan::tables().terms;
  const Range range = op.terms;
  const Acc keep = op.keep;
  const bool has_terms = Slot::kExist && range.first < range.end;

  // The first term is loaded a chunk ahead.
  char* first_slot = has_terms ? Slot::address(params, terms[range.first].source, item) : nullptr;
  typename Slot::Loaded ahead = {};
  if (has_terms) ahead = Slot::load(first_slot, thread, 0);

  SUBCUBER_UNROLL for (int chunk = 0; chunk < Slot::kChunks; ++chunk) {
    typename Slot::Chunk sum;
    take_kept<Slot::kChunk>(sum.at, keep, accumulators, chunk * Slot::kChunk);
    if (has_terms) {
      Slot::add(sum.at, terms[range.first].coefficient, ahead);
      SUBCUBER_NO_UNROLL for (int t = range.first + 1; t < range.end; ++t) {
        char* slot = Slot::address(params, terms[t].source, item);
        Slot::add(sum.at, terms[t].coefficient, Slot::load(slot, thread, chunk));
      }
      if (chunk + 1 < Slot::kChunks) ahead = Slot::load(first_slot, thread, chunk + 1);
    }
    if (!Slot::kExist || op.target.place == Plan::kResults) {
      store_result<Plan>(engine, params, item, block_origin<kC>(params, op.target) + item.origin, thread, chunk, sum);
    } else {
      Slot::store(Slot::address(params, op.target, item), thread, chunk, sum);
    }
  }
}

template <class Plan, class Engine, class Acc>
SUBCUBER_DEVICE void combine(Engine& engine, Acc (&accumulators)[Engine::kAccumulators], const Op<Acc>& op,
                             const Params<Plan>& params, const Item& item, int thread) {
  if (op.target.place == kAccumulator) combine_in_place<Plan, Engine>(accumulators, op, params, item, thread);
  else combine_to_memory<Plan>(engine, accumulators, op, params, item, thread);
}

}  // namespace subcuber

// The residue engine of Ampere's family.
#pragma once

#include <subcuber/residues/chain.cuh>
#include <subcuber/residues/mma_loop.cuh>

namespace subcuber::residues {

template <int kStages>
struct Mma : MmaLoop<kStages> {
  using Loop = MmaLoop<kStages>;
  static constexpr int kItemM = kChunkSide, kItemN = kChunkSide, kCluster = 1;

  SUBCUBER_DEVICE Item start(const Item& item) const { return item; }

  SUBCUBER_DEVICE void multiply(unsigned (&sums)[Loop::kAccumulators], Operands operands, int chunks, bool accumulate) {
    if (!accumulate) {
      SUBCUBER_UNROLL for (int i = 0; i < Loop::kAccumulators; ++i) sums[i] = 0;
    }
    Loop::add_product(sums, operands.a, operands.b, chunks);
  }

  template <class Patch>
  SUBCUBER_DEVICE void store(unsigned char* block, Coord origin, int cols, Patch patch) const {
    SUBCUBER_UNROLL for (int i = 0; i < Loop::kAccumulators / 16; ++i) {
      __stcs(reinterpret_cast<uint4*>(block + patch_offset(origin + Loop::patch_origin(i), cols)) + threadIdx.x % 32, patch(i));
    }
  }
};

template <class Plan, class Engine>
SUBCUBER_DEVICE void run_mma(const Params<Plan>& params, const Work& work) {
  Engine engine;
  run_chains(params, work, engine);
}

}  // namespace subcuber::residues

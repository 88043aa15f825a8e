// Hopper's residue engine: a tile of 128 x 256 on two warpgroups, fed by bulk copies of whole chunks.
#pragma once

#include <subcuber/hopper/roles.cuh>
#include <subcuber/hopper/wgmma_instructions.cuh>
#include <subcuber/residues/chain.cuh>

namespace subcuber::residues {

template <int kStages, int kCluster>
class Wgmma : public hopper::Tiling<unsigned char, kChunkSide, 2 * kChunkSide, kChunkSide, kStages, kCluster, false> {
 public:
  using Ring = hopper::Ring<typename Wgmma::Tiling>;
  static constexpr int kAccumulators = 128, kReleases = 2 * kCluster, kSideRegisters = 0;

  SUBCUBER_DEVICE static Coord patch_origin(int patch) {
    return {int(threadIdx.x - 128) / 32 * kPatchRows, patch * kPatchCols};
  }

  // B's tile is two chunks, `next_lines` apart. In a cluster, each CTA loads one of them for both.
  SUBCUBER_DEVICE static void load_stage(Ring& ring, Operands from, size_t next_lines) {
    ring.copy(from.a, ring.a(ring.stage()), kChunkBytes);
    SUBCUBER_UNROLL for (int first = 0; first < 2; first += kCluster) {
      const int half = first + blockIdx.x % kCluster;
      ring.copy_to_cluster(from.b + half * next_lines, ring.b(ring.stage()) + half * kChunkBytes, kChunkBytes);
    }
  }

  SUBCUBER_DEVICE explicit Wgmma(Ring& ring) : ring_(ring), group_(__shfl_sync(~0u, threadIdx.x / 128 - 1, 0)) {}

  SUBCUBER_DEVICE void multiply(unsigned (&sums)[kAccumulators], Operands, int chunks, bool accumulate) {
    const auto issue = [&](bool adds) SUBCUBER_INLINE { issue_stage(sums, adds); };
    const int in_flight = hopper::issue_stages(ring_, sums, chunks, accumulate, issue);
    hopper::wgmma_wait<0>(sums);
    ring_.release_from_warpgroup(in_flight);
  }

 private:
  SUBCUBER_DEVICE static unsigned long long descriptor(const char* operand) {
    return hopper::wgmma_descriptor(hopper::wgmma_address(operand), kCoreBytes, kCoreRowBytes, false);
  }

  SUBCUBER_DEVICE void issue_stage(unsigned (&sums)[kAccumulators], bool accumulate) {
    const auto a = descriptor(ring_.a(ring_.stage()) + group_ * kChunkBytes / 2),
               b = descriptor(ring_.b(ring_.stage()));
    ring_.wait_until_full();
    hopper::wgmma_begin();
    SUBCUBER_UNROLL for (int step = 0; step < kChunkSide / 32; ++step) {
      const int along_k = 2 * step * kCoreBytes / 16;
      hopper::wgmma<unsigned char, 2 * kChunkSide>(sums, a + along_k, b + along_k, accumulate || step > 0);
    }
    hopper::wgmma_commit();
  }

  Ring& ring_;
  int group_;
};

template <class Plan, class Engine>
SUBCUBER_DEVICE void feed(const Params<Plan>& params, const Work& work, typename Engine::Ring& ring) {
  for_each_item<Plan, Engine>(params, work, blockIdx.x, gridDim.x, [&](const Item& item) SUBCUBER_INLINE {
    SUBCUBER_NO_UNROLL for (int s = item.steps.first; s < item.steps.end; ++s) {
      if (Plan::tables().steps[s].operation != kProduct) continue;
      Operands from = operands_of(params, work, item, s);
      SUBCUBER_NO_UNROLL for (int k = 0; k < params.block_k; k += kChunkSide) {
        ring.wait_until_empty();
        ring.expect_loads();
        Engine::load_stage(ring, from, size_t(kChunkSide) * params.block_k);
        ring.advance();
        from.a += kChunkBytes, from.b += kChunkBytes;
      }
    }
  });
}

template <class Plan, class Engine>
SUBCUBER_DEVICE void run_wgmma(const Params<Plan>& params, const Work& work) {
  using Ring = typename Engine::Ring;
  const auto multiply = [&](Ring& ring) SUBCUBER_INLINE {
    Engine engine(ring);
    run_chains(params, work, engine);
  };
  hopper::take_roles<Engine>(
      params, work, [&](Ring& ring) SUBCUBER_INLINE { feed<Plan, Engine>(params, work, ring); },
      [](unsigned, unsigned) {}, multiply);
}

}  // namespace subcuber::residues

// Halves on Hopper. Each operand has a pipeline and a producer of its own. The two warpgroups that multiply need no
// ordering: while one splits and adds, the other's WGMMAs run.
#pragma once

#include <subcuber/halves/consumer.cuh>
#include <subcuber/hopper/roles.cuh>
#include <subcuber/hopper/wgmma_instructions.cuh>

namespace subcuber::halves {

template <int kFirst, int kSecond, int kStages_, int kCluster_>
struct Stages {
  static constexpr int kABytes = kFirst, kBBytes = kSecond, kStages = kStages_, kCluster = kCluster_;
};

// Shared memory holds the rows' stages, the slabs' halves, their scales, the tallies, C's staging, and the barriers.
template <class Plan>
struct Wgmma {
  using Tiles = Tiling<Plan>;
  struct Tallies {  // the registers have no room for them
    ColumnTallies<Plan> columns[2];
    RowTallies<Plan> rows[kConsumers];
  };

  static constexpr int kCluster = Plan::kCluster, kStages = Plan::kStages * Plan::kSlabs, kReleases = kConsumers / 32;
  static constexpr int kStagingBytes = sizeof(Tallies) + kConsumers / 32 * kStagedBytes, kSideRegisters = 24, kCopiers = 96;
  static constexpr bool kBesideJobs = true, kUsesTma = Kind<Plan, Plan::kStreamedSource>::kLayout != kStrided;
  using Rows = hopper::Pipeline<Stages<kStreamedBytes, 0, Plan::kStages, 1>>;
  using Slabs = hopper::Pipeline<Stages<Tiles::kHalvesBytes, Tiles::kScalesBytes, kStages, kCluster>>;

  struct Pipeline : Slabs {
    Rows rows;

    SUBCUBER_DEVICE Pipeline(char* shared, int tallies)
        : Slabs(shared + Rows::kBytes, tallies + 16 * Plan::kStages), rows(shared, Slabs::kBytes + tallies) {}

    SUBCUBER_DEVICE void initialize(int releases) {
      rows.initialize(releases, kUsesTma ? 1 : kCopiers);
      Slabs::initialize(releases * kCluster);
    }
  };

  // The CTAs of a cluster share the slabs: each loads a part for all.
  SUBCUBER_DEVICE static void produce_slabs(const Params<Plan>& params, const Item& item, Slabs& pipeline) {
    constexpr int kShare = Tiles::kHalvesBytes / kCluster;
    const Slab<Plan> first(params, item.batch, operand_of<Plan::kPresplit, Plan>(item), item.origin.col);
    const unsigned chunks = Tiles::chunks(params), own = blockIdx.x % kCluster * kShare;
    SUBCUBER_NO_UNROLL for (unsigned i = 0; i < chunks * Plan::kSlabs; ++i, pipeline.advance()) {
      const Slab<Plan> chunk = first + (i % Plan::kSlabs * chunks + i / Plan::kSlabs);
      pipeline.wait_until_empty();
      pipeline.expect_loads();
      pipeline.copy_to_cluster(chunk.halves + own, pipeline.a(pipeline.stage()) + own, kShare);
      pipeline.copy(chunk.scales, pipeline.b(pipeline.stage()), Tiles::kScalesBytes);
    }
  }

  SUBCUBER_DEVICE static void produce_rows(const Params<Plan>& params, const Item& item, Rows& pipeline) {
    const StreamedLines<Plan> lines(params, item.batch);
    Corner at = corner_of<Plan::kStreamed>(params, operand_of<Plan::kStreamed, Plan>(item));
    at.line += item.origin.row;
    SUBCUBER_NO_UNROLL for (int left = Tiles::chunks(params); left; --left, at.k += Tiles::kTileK, pipeline.advance()) {
      pipeline.wait_until_empty();
      if constexpr (kUsesTma) {
        pipeline.expect_loads();
        load_boxes(params, item.batch, at, lines.run_along_k(), pipeline);
      } else {
        StreamedChunk<Plan>::template copy<kCopiers>(lines, at, pipeline.a(pipeline.stage()), threadIdx.x - 32);
        pipeline.arrive_after_copies();
      }
    }
  }

  // A box is kTileK runs of 128 bytes.
  SUBCUBER_DEVICE static void load_boxes(const Params<Plan>& params, int batch, Corner at, bool along_k, Rows& pipeline) {
    constexpr int kRuns = Tiles::kTileK, kLength = kRuns / 2, kBytes = kRuns * 128, kStacked = kRows / kRuns;
    constexpr Place kSource = Plan::kStreamedSource;
    const hopper::TmaOperand from{&params.maps[kSource], 0, 0, params.matrices[kSource].batch_stride ? batch : 0};
    SUBCUBER_UNROLL for (int box = 0; box < kStreamedBytes / kBytes; ++box) {
      char* to = pipeline.a(pipeline.stage()) + box * kBytes;
      if (along_k) pipeline.load(from, at.k + box / kStacked * kLength, at.line + box % kStacked * kRuns, to);
      else pipeline.load(from, at.line + box * kLength, at.k, to);
    }
  }

  SUBCUBER_DEVICE static void issue(Consumer<Plan>& own, const char* halves, float* sums) {
    const auto piece = [address = hopper::wgmma_address(halves)](int number) {
      return hopper::wgmma_descriptor(address + number * Plan::kWidth, 16 * Plan::kWidth, 128, false);
    };
    SUBCUBER_UNROLL for (int e = 0; e < 16; ++e) {
      asm volatile("" : "+r"(own.high[e / 4][e % 4]), "+r"(own.low[e / 4][e % 4])::"memory");
    }
    hopper::wgmma_begin();
    hopper::wgmma_from_registers<Plan::kWidth, false>(sums, own.low[0], piece(0));
    SUBCUBER_UNROLL for (int s = 1; s < 4; ++s) {
      hopper::wgmma_from_registers<Plan::kWidth, true>(sums, own.low[s], piece(4 * s));
    }
    SUBCUBER_UNROLL for (int s = 0; s < 4; ++s) {
      hopper::wgmma_from_registers<Plan::kWidth, true>(sums, own.high[s], piece(4 * s + 2));
    }
    SUBCUBER_UNROLL for (int s = 0; s < 4; ++s) {
      hopper::wgmma_from_registers<Plan::kWidth, true>(sums, own.high[s], piece(4 * s));
    }
    hopper::wgmma_commit();
  }

  SUBCUBER_DEVICE static void add_chunk(const Params<Plan>& params, Consumer<Plan>& own, Pipeline& pipeline) {
    pipeline.rows.wait_until_full();
    own.split_rows(params, pipeline.rows.a(pipeline.rows.stage()));
    // The guard's vote has waited for every load.
    if constexpr (Plan::kChecks) pipeline.rows.release_consumed(pipeline.rows.advance());
    else pipeline.rows.release_from_warp(pipeline.rows.advance());
    SUBCUBER_UNROLL for (int slab = 0; slab < Plan::kSlabs; ++slab) {
      const char* scales = pipeline.b(pipeline.stage());
      pipeline.wait_until_full();
      SUBCUBER_UNROLL for (int part = 0; part < Tiles::kParts; ++part) {
        float sums[Plan::kWidth / 2];
        if (part) own.rotate_rows();
        issue(own, pipeline.a(pipeline.stage()), sums);
        if (!part) own.tally_columns(slab, scales);
        const float shared = own.shared_scale(scales);
        hopper::wgmma_wait<0>(sums);
        own.add(slab * Plan::kWidth / kSquare, part, sums, scales, shared);
      }
      pipeline.release_from_warp(pipeline.advance());
    }
  }

  // A short k has no trial, which would cost ordinary data too much.
  SUBCUBER_DEVICE static int left_at_trial(const Params<Plan>& params) {
    const int chunks = Tiles::chunks(params);
    return !Plan::kChecks || chunks < 16 ? 0 : chunks - chunks / 16;
  }

  // Returns how many chunks it has left over. A tile that seems to fail after a sixteenth of k is given up.
  // `has_failed` is for one that mostly fails at its end.
  SUBCUBER_DEVICE static int multiply(const Params<Plan>& params, const Item& item, Pipeline& pipeline, bool& has_failed) {
    const unsigned thread = threadIdx.x - 128;
    auto& tallies = *reinterpret_cast<Tallies*>(pipeline.staging());
    Consumer<Plan> own(tallies.columns, tallies.rows[thread], thread);
    // A block has at least one chunk. With a test ahead of the loop, the widest tiles would spill registers in it.
    int left = Tiles::chunks(params);
    do {
      do add_chunk(params, own, pipeline);
      while (--left && left != left_at_trial(params));
    } while (left && !own.seems_to_fail(params));
    if (left) return left;
    const bool fails = own.finish(params, item, pipeline.staging() + sizeof(Tallies));
    if constexpr (Plan::kChecks) has_failed = count_in_warpgroup(fails, thread) == 128;
    return 0;
  }

  // Leaves all of the tile to the repair. Its stages are still taken, since the producers do not know.
  SUBCUBER_DEVICE static void skip(const Params<Plan>& params, const Item& item, Pipeline& pipeline, int left) {
    SUBCUBER_NO_UNROLL for (; left; --left) {
      pipeline.rows.wait_until_full();
      pipeline.rows.release_consumed(pipeline.rows.advance());
      SUBCUBER_UNROLL for (int slab = 0; slab < Plan::kSlabs; ++slab) {
        pipeline.wait_until_full();
        pipeline.release_consumed(pipeline.advance());
      }
    }
    record_failures(params, item, ~0u, threadIdx.x - 128);
  }

  // After a tile that has mostly failed, a warpgroup expects the same of its next few. A CTA's tiles depend only on the
  // sizes, so equal calls still give equal bits.
  SUBCUBER_DEVICE static void consume(const Params<Plan>& params, const Work& work, Pipeline& pipeline) {
    constexpr int kSkipped = 7;
    int to_skip = 0;
    for_each_tile(params, work, [&](const Item& item) SUBCUBER_INLINE {
      bool has_failed = false;
      const int left = to_skip ? Tiles::chunks(params) : multiply(params, item, pipeline, has_failed);
      if constexpr (Plan::kChecks) {
        if (left) skip(params, item, pipeline, left);
        to_skip = has_failed ? kSkipped : max(to_skip - 1, 0);
      }
    });
  }
};

template <class Plan, class Engine>
SUBCUBER_DEVICE void run_wgmma(const Params<Plan>& params, const Work& work) {
  using Pipeline = typename Engine::Pipeline;
  extern __shared__ __align__(1024) char shared[];
  hopper::take_roles<Engine>(
      [&](Pipeline& pipeline) SUBCUBER_INLINE {
        for_each_tile(params, work, [&](const Item& item) SUBCUBER_INLINE {
          Engine::produce_slabs(params, item, pipeline);
        });
      },
      [&](unsigned, unsigned) SUBCUBER_INLINE {
        if (Engine::kUsesTma && threadIdx.x != 32) return;
        Pipeline pipeline(shared, Engine::kStagingBytes);
        for_each_tile(params, work, [&](const Item& item) SUBCUBER_INLINE {
          Engine::produce_rows(params, item, pipeline.rows);
        });
        if (!Engine::kUsesTma) asm volatile("cp.async.wait_all;" ::: "memory");
      },
      [&](Pipeline& pipeline) SUBCUBER_INLINE { Engine::consume(params, work, pipeline); });
}

}  // namespace subcuber::halves

// Workspace for captured calls, which their graph owns. A graph with memory nodes could not be cloned or nested.
#pragma once

#include <pthread.h>

#include <atomic>
#include <list>

#include "driver.hpp"
#include "math_modes.hpp"

namespace subcuber::blas {
namespace {

// Of one GPU. Its owner locks it.
class GraphMemory {
 public:
  // Calls that one stream captures run one after the other, so they share a block. 0 where there is no room.
  CUdeviceptr allocate(const Queue& queue, size_t bytes) {
    for (const Block& block : blocks_) {
      const bool is_own = block.capture_id == queue.capture_id && block.stream == queue.stream &&
                          (queue.stream != CU_STREAM_PER_THREAD || pthread_equal(block.thread, pthread_self()));
      if (is_own && block.bytes >= bytes) return block.address;
    }
    CUdeviceptr address;
    size_t free, total;
    if (driver().cuMemGetInfo(&free, &total) || (held() + bytes > (held() + free) / kShare && !wants_determinism())) return 0;
    if (driver().cuMemAlloc(&address, bytes)) return 0;
    Block& block = blocks_.emplace_back();
    block.address = address, block.bytes = bytes, block.buffer_id = buffer_id_at(address);
    block.capture_id = queue.capture_id, block.stream = queue.stream, block.thread = pthread_self();
    return hand_to_graph(block, queue.graph) ? address : 0;
  }

  size_t held() const {
    size_t bytes = 0;
    for (const Block& block : blocks_) bytes += block.bytes;
    return bytes;
  }

  // Freeing waits for the GPU, so it is done by another object, with no lock held.
  void move_released_to(GraphMemory& other) {
    for (auto next = blocks_.begin(); next != blocks_.end();) {
      if (const auto block = next++; block->is_released) other.blocks_.splice(other.blocks_.end(), blocks_, block);
    }
  }

  void free_all() const { std::for_each(blocks_.begin(), blocks_.end(), free); }

 private:
  static constexpr int kShare = 8;  // small, since the program cannot get this memory back while its graphs live

  struct Block {
    CUdeviceptr address;
    size_t bytes;
    unsigned long long buffer_id, capture_id;
    CUstream stream;
    pthread_t thread;  // one handle stands for the default streams of all threads
    std::atomic<bool> is_released{false};
  };

  static unsigned long long buffer_id_at(CUdeviceptr address) {
    unsigned long long id;
    return driver().cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, address) ? 0 : id;
  }

  static bool hand_to_graph(Block& block, CUgraph graph) {
    const CUhostFn release = [](void* own) { static_cast<Block*>(own)->is_released = true; };  // may not call CUDA
    CUuserObject owner;
    if (driver().cuUserObjectCreate(&owner, &block, release, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)) {
      block.capture_id = 0, release(&block);
      return false;
    }
    const bool is_kept = !driver().cuGraphRetainUserObject(graph, owner, 1, 0);
    if (!is_kept) block.capture_id = 0;
    driver().cuUserObjectRelease(owner, 1);
    return is_kept;
  }

  // If its context was destroyed, the address may be the program's by now.
  static void free(const Block& block) {
    CUcontext context;
    if (buffer_id_at(block.address) != block.buffer_id) return;
    if (driver().cuPointerGetAttribute(&context, CU_POINTER_ATTRIBUTE_CONTEXT, block.address)) return;
    if (driver().cuCtxPushCurrent(context)) return;
    driver().cuMemFree(block.address);
    driver().cuCtxPopCurrent(&context);
  }

  std::list<Block> blocks_;
};

}  // namespace
}  // namespace subcuber::blas

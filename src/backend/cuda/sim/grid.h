#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "backend/cuda/gpu.h"
#include "backend/cuda/plan/stage.h"
#include "backend/cuda/sim/watcher.h"
#include "cuda_sim/machine.h"

namespace tilefold::cuda {

/// One launch. A block's threads are fibers, each of which runs until it must wait for others. Clusters, blocks, warps
/// and lanes take their turns in another order every time, so a result that depends on the order will differ.
class Grid final : public cuda_sim::Machine {
 public:
  using Entry = void (*)(const void* words);

  /// Throws a DeviceFault if no GPU could launch it.
  Grid(const Allocations::Spans& global, std::byte* shared, const LaunchSize& size);

  void run(Entry entry, const void* words);

  void barrier() override { wait(Stop::Barrier); }
  void cluster_barrier() override { wait(Stop::ClusterBarrier); }
  void read_from_block(uint32_t rank, const void* address, size_t bytes, void* to) override;
  void store_release(uint32_t* address, uint32_t value) override;
  /// It often gives an earlier value, as if the block that stored the latest were still on its way there.
  uint32_t load_acquire(const uint32_t* address) override;
  uint32_t shuffle(uint32_t mask, uint32_t value, int lane) override;
  uint32_t lanes_with(uint32_t mask, uint32_t offered, uint32_t wanted) override;
  void watch(const void* address, size_t bytes, size_t alignment, bool is_store) override {
    current().watcher.check(thread.x, address, bytes, alignment, is_store);
  }

 private:
  enum class Stop : uint8_t { Shuffle, Barrier, ClusterBarrier, End };
  struct Threads;
  /// One of a cluster's.
  struct Block {
    Watcher watcher;
    std::vector<std::byte> shared;  ///< While another block is running.
  };

  Block& current() { return cluster_[block.x % cluster_.size()]; }
  void run_cluster(uint32_t first_block);
  /// Until it ends, or reaches the cluster's barrier.
  Stop run_block();
  Stop run_warp(uint32_t warp);
  void wait(Stop stop);

  std::byte* shared_;
  std::vector<Block> cluster_;
  Threads* threads_ = nullptr;
  Entry entry_ = nullptr;
  const void* words_ = nullptr;
  Stop stop_ = Stop::End;  ///< Where the thread that ran last has stopped.
  size_t fiber_ = 0;       ///< That thread's.
  std::array<uint32_t, kGpuWarp> offered_ = {};
  std::array<uint32_t, kGpuWarp> passed_ = {};
  std::map<const uint32_t*, std::vector<uint32_t>> histories_;  ///< Of the words that were released.
  int64_t acquisitions_ = 0;                                    ///< By the current cluster.
};

}  // namespace tilefold::cuda

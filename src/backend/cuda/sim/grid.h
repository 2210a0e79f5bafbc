#pragma once

#include <array>
#include <cstdint>
#include <random>

#include "backend/cuda/plan/stage.h"
#include "backend/cuda/sim/watcher.h"
#include "cuda_sim/machine.h"

namespace tilefold::cuda {

/// One launch. A block's threads are fibers, each of which runs until it must wait for others. Blocks, warps and lanes
/// take their turns in another order every time, so a result that depends on the order will differ.
class Grid final : public cuda_sim::Machine {
 public:
  using Entry = void (*)(const void* words);

  Grid(Allocations::Spans global, const std::byte* shared, int64_t shared_bytes)
      : watcher_(std::move(global), shared, shared_bytes) {}

  void run(Entry entry, const void* words, int64_t blocks);

  void barrier() override;
  uint32_t shuffle(uint32_t mask, uint32_t value, int lane) override;
  void watch(const void* address, size_t bytes, size_t alignment, bool is_store) override {
    watcher_.check(thread.x, address, bytes, alignment, is_store);
  }

 private:
  enum class Stop : uint8_t { Shuffle, Barrier, End };
  struct Threads;

  void run_block();
  Stop run_warp(uint32_t warp);
  void wait(Stop stop);

  Watcher watcher_;
  Threads* threads_ = nullptr;
  Entry entry_ = nullptr;
  const void* words_ = nullptr;
  Stop stop_ = Stop::End;  ///< Where the thread that ran last has stopped.
  std::array<uint32_t, kGpuWarp> offered_ = {};
  std::array<uint32_t, kGpuWarp> passed_ = {};
};

}  // namespace tilefold::cuda

#include "backend/cuda/sim/grid.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <optional>

#include "runtime/caller.h"
#include "runtime/fiber.h"
#include "runtime/per_thread.h"
#include "support/fail.h"

namespace tilefold::cuda {

/// Starting fibers takes far longer than a small kernel, so each host thread keeps a block of them.
struct Grid::Threads {
  Threads() {
    while (std::ssize(fibers) < kGpuThreads) {
      fibers.emplace_back([this] {
        for (;; grid->wait(Stop::End)) grid->entry_(grid->words_);
      });
    }
  }

  Grid* grid = nullptr;
  std::deque<Fiber> fibers;
  std::minstd_rand random;
};

void Grid::run(Entry entry, const void* words, int64_t blocks) {
  auto& own = per_thread<std::optional<Threads>>();
  threads_ = own ? &*own : &own.emplace();
  threads_->grid = this;
  entry_ = entry;
  words_ = words;
  grid.x = blocks;
  const int64_t start = static_cast<int64_t>(threads_->random()) % blocks;
  const bool is_backwards = threads_->random() % 2 == 0;
  try {
    for (int64_t turn = 0; turn < blocks; ++turn) {
      poll_caller();
      block.x = (start + (is_backwards ? blocks - turn : turn)) % blocks;
      run_block();
    }
  } catch (const DeviceFault& fault) {
    // The other fibers have stopped in the middle of the kernel, so they cannot be reused.
    own.reset();
    fail<DeviceFault>("in block {}, {}", block.x, fault.what());
  }
}

void Grid::run_block() {
  std::array<uint32_t, kGpuThreads / kGpuWarp> warps = {};
  std::iota(warps.begin(), warps.end(), 0);
  watcher_.start_block();
  for (Stop stop = Stop::Barrier; stop == Stop::Barrier; watcher_.pass_barrier()) {
    std::ranges::shuffle(warps, threads_->random);
    stop = run_warp(warps[0]);
    for (const uint32_t warp : std::span(warps).subspan(1)) {
      if (run_warp(warp) != stop)
        fail<DeviceFault>("one of warps {} and {} waits at a barrier that the other never reaches", warps[0], warp);
    }
  }
}

Grid::Stop Grid::run_warp(uint32_t warp) {
  for (;; passed_ = offered_) {
    const auto scramble = static_cast<uint32_t>(threads_->random() % kGpuWarp);
    Stop first = Stop::End;
    for (uint32_t turn = 0; turn < kGpuWarp; ++turn) {
      thread.x = warp * kGpuWarp + (turn ^ scramble);
      threads_->fibers[thread.x].resume();
      if (turn == 0) first = stop_;
      if (stop_ != first)
        fail<DeviceFault>("some threads of warp {} wait at a shuffle or a barrier that others never reach", warp);
    }
    if (first != Stop::Shuffle) return first;
  }
}

void Grid::wait(Stop stop) {
  stop_ = stop;
  threads_->fibers[thread.x].pause();
}

void Grid::barrier() { wait(Stop::Barrier); }

uint32_t Grid::shuffle(uint32_t mask, uint32_t value, int lane) {
  if (~mask != 0) fail<DeviceFault>("a shuffle has the mask {:#x}; the model takes only whole warps", mask);
  offered_[thread.x % kGpuWarp] = value;
  wait(Stop::Shuffle);
  return passed_[static_cast<uint32_t>(lane) % kGpuWarp];
}

}  // namespace tilefold::cuda

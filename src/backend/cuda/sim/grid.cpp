#include "backend/cuda/sim/grid.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>
#include <optional>
#include <random>

#include "runtime/caller.h"
#include "runtime/fiber.h"
#include "runtime/per_thread.h"
#include "support/fail.h"

namespace tilefold::cuda {

/// Starting fibers takes far longer than a small kernel, so each host thread keeps them.
struct Grid::Threads {
  void grow_to(size_t count) {
    while (fibers.size() < count) {
      fibers.emplace_back([this] {
        for (;; grid->wait(Stop::End)) grid->entry_(grid->words_);
      });
    }
  }

  Grid* grid = nullptr;
  std::deque<Fiber> fibers;
  std::minstd_rand random;
};

Grid::Grid(const Allocations::Spans& global, std::byte* shared, const LaunchSize& size) : shared_(shared) {
  if (size.threads > kGpuMaxThreads || size.threads % kGpuWarp != 0 || size.cluster > kGpuMaxCluster ||
      size.blocks % size.cluster != 0)
    fail<DeviceFault>("a launch has {} blocks of {} threads, in clusters of {}", size.blocks, size.threads,
                      size.cluster);
  grid.x = size.blocks;
  block_size.x = size.threads;
  cluster_.resize(size.cluster, {{global, shared, size.shared_bytes}, {}});
}

void Grid::run(Entry entry, const void* words) {
  auto& own = per_thread<std::optional<Threads>>();
  threads_ = own ? &*own : &own.emplace();
  threads_->grid = this;
  threads_->grow_to(cluster_.size() * block_size.x);
  entry_ = entry;
  words_ = words;
  const size_t clusters = grid.x / cluster_.size();
  const size_t start = threads_->random() % clusters;
  const bool is_backwards = threads_->random() % 2 == 0;
  try {
    for (size_t turn = 0; turn < clusters; ++turn) {
      poll_caller();
      run_cluster((start + (is_backwards ? clusters - turn : turn)) % clusters * cluster_.size());
    }
  } catch (const DeviceFault& fault) {
    // The other fibers have stopped in the middle of the kernel, so they cannot be reused.
    own.reset();
    fail<DeviceFault>("in block {}, {}", block.x, fault.what());
  }
}

void Grid::run_cluster(uint32_t first_block) {
  for (Block& each : cluster_) each.watcher.start_block();
  acquisitions_ = 0;
  for (Stop first = Stop::ClusterBarrier; first != Stop::End;) {
    const size_t scramble = threads_->random() % cluster_.size();
    for (size_t turn = 0; turn < cluster_.size(); ++turn) {
      block.x = first_block + (turn + scramble) % cluster_.size();
      std::ranges::copy(current().shared, shared_);
      const Stop stop = run_block();
      if (cluster_.size() > 1) current().shared.assign(shared_, shared_ + current().watcher.shared_bytes());
      if (turn == 0) first = stop;
      if (stop != first) throw DeviceFault("some blocks wait at their cluster's barrier, which others never reach");
    }
    for (Block& each : cluster_) first == Stop::End ? each.watcher.end_block() : each.watcher.pass_cluster_barrier();
  }
}

Grid::Stop Grid::run_block() {
  std::vector<uint32_t> warps(block_size.x / kGpuWarp);
  std::iota(warps.begin(), warps.end(), 0);
  for (;; current().watcher.pass_barrier()) {
    std::ranges::shuffle(warps, threads_->random);
    const Stop stop = run_warp(warps[0]);
    for (const uint32_t warp : std::span(warps).subspan(1)) {
      if (run_warp(warp) != stop)
        fail<DeviceFault>("one of warps {} and {} waits at a barrier that the other never reaches", warps[0], warp);
    }
    if (stop != Stop::Barrier) return stop;
  }
}

Grid::Stop Grid::run_warp(uint32_t warp) {
  for (;; passed_ = offered_) {
    const auto scramble = static_cast<uint32_t>(threads_->random() % kGpuWarp);
    Stop first = Stop::End;
    for (uint32_t turn = 0; turn < kGpuWarp; ++turn) {
      thread.x = warp * kGpuWarp + (turn ^ scramble);
      fiber_ = block.x % cluster_.size() * block_size.x + thread.x;
      threads_->fibers[fiber_].resume();
      if (turn == 0) first = stop_;
      if (stop_ != first)
        fail<DeviceFault>("some threads of warp {} wait at a shuffle or a barrier that others never reach", warp);
    }
    if (first != Stop::Shuffle) return first;
  }
}

void Grid::wait(Stop stop) {
  stop_ = stop;
  threads_->fibers[fiber_].pause();
}

void Grid::read_from_block(uint32_t rank, const void* address, size_t bytes, void* to) {
  if (rank >= cluster_.size()) fail<DeviceFault>("thread {} reads from block {} of its cluster", thread.x, rank);
  Block& owner = cluster_[rank];
  const size_t offset = static_cast<const std::byte*>(address) - shared_;
  owner.watcher.check_visit(thread.x, offset, bytes);
  std::memcpy(to, (&owner == &current() ? shared_ : owner.shared.data()) + offset, bytes);
}

void Grid::store_release(uint32_t* address, uint32_t value) {
  watch(address, sizeof(value), sizeof(value), true);
  histories_[address].push_back(std::exchange(*address, value));
}

uint32_t Grid::load_acquire(const uint32_t* address) {
  constexpr int64_t kMaxAcquisitions = 1'000'000;
  watch(address, sizeof(*address), sizeof(*address), false);
  if (++acquisitions_ > kMaxAcquisitions)
    fail<DeviceFault>("thread {} waits for a block that has not started", thread.x);
  const auto earlier = histories_.find(address);
  if (earlier == histories_.end() || threads_->random() % 2 == 0) return *address;
  return earlier->second[threads_->random() % earlier->second.size()];
}

uint32_t Grid::shuffle(uint32_t mask, uint32_t value, int lane) {
  if (~mask != 0) fail<DeviceFault>("a shuffle has the mask {:#x}; the model takes only whole warps", mask);
  offered_[thread.x % kGpuWarp] = value;
  wait(Stop::Shuffle);
  return passed_[static_cast<uint32_t>(lane) % kGpuWarp];
}

uint32_t Grid::lanes_with(uint32_t mask, uint32_t offered, uint32_t wanted) {
  shuffle(mask, offered, 0);
  uint32_t lanes = 0;
  for (uint32_t lane = 0; lane < kGpuWarp; ++lane) lanes |= passed_[lane] == wanted ? 1U << lane : 0;
  return lanes;
}

}  // namespace tilefold::cuda

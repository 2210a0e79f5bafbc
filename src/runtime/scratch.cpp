#include "runtime/scratch.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/allocator.h"
#include "runtime/caller.h"
#include "runtime/per_thread.h"
#include "runtime/process_lock.h"
#include "support/workspace.h"

namespace tilefold {

namespace {

/// Those of the innermost ScratchUse, in a prepared call.
constinit thread_local ScratchBlocks* prepared_blocks = nullptr;

void replace(ScratchBlock& block, int64_t bytes) {
  block = {};
  const std::shared_ptr<void> memory = allocate(bytes);
  // Zero it: unused vector lanes compute on whatever it holds, and stray subnormals would slow them. Poll meanwhile,
  // because the tables of a grouped reduction can take gigabytes.
  constexpr int64_t kBytesPerPoll = int64_t{16} << 20;
  // A workspace starts as zeros.
  for (int64_t done = 0; done < bytes && Workspace::current() == nullptr; done += kBytesPerPoll) {
    if (done > 0) poll_caller();
    std::memset(static_cast<std::byte*>(memory.get()) + done, 0, std::min(bytes - done, kBytesPerPoll));
  }
  block = {memory, bytes};
}

using AllThreads = std::set<ThreadScratch*>;

}  // namespace

struct ThreadScratch {
  ThreadScratch() {
    const auto guard = lock(Shared::Allocator);
    process_wide<AllThreads>().insert(this);
  }
  ThreadScratch(const ThreadScratch&) = delete;
  ThreadScratch& operator=(const ThreadScratch&) = delete;
  ~ThreadScratch() {
    const auto guard = lock(Shared::Allocator);
    process_wide<AllThreads>().erase(this);
  }

  ScratchBlocks blocks;  ///< Only the thread that set `is_taken` may use them.
  std::atomic<bool> is_taken = false;
  std::atomic<bool> is_unwanted = false;
  int64_t uses = 0;
};

namespace {

ScratchBlocks& blocks_in_use() {
  return Workspace::current() != nullptr ? *prepared_blocks : per_thread<ThreadScratch>().blocks;
}

}  // namespace

std::byte* thread_scratch(int64_t bytes) {
  ScratchBlock& block = blocks_in_use().own;
  if (block.bytes < bytes) replace(block, bytes);
  return static_cast<std::byte*>(block.memory.get());
}

std::shared_ptr<void> lend_scratch(int64_t bytes) {
  ScratchBlock& block = blocks_in_use().lent;
  if (block.bytes < bytes || block.memory.use_count() > 1) replace(block, bytes);
  return block.memory;
}

ScratchUse::ScratchUse() {
  if (Workspace::current() != nullptr) {
    outer_ = std::exchange(prepared_blocks, &prepared_);
    return;
  }
  scratch_ = &per_thread<ThreadScratch>();
  if (scratch_->uses++ > 0) return;
  while (scratch_->is_taken.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
}

ScratchUse::~ScratchUse() {
  if (scratch_ == nullptr) {
    prepared_blocks = outer_;
    return;
  }
  if (--scratch_->uses > 0) return;
  if (scratch_->is_unwanted.load(std::memory_order_relaxed)) {
    scratch_->is_unwanted = false;
    scratch_->blocks = {};
  }
  scratch_->is_taken.store(false, std::memory_order_release);
}

void with_scratch_set_aside(const std::function<void()>& work) {
  const ScratchUse use;
  ScratchBlock& block = per_thread<ThreadScratch>().blocks.own;
  ScratchBlock aside = std::exchange(block, {});
  try {
    work();
  } catch (const std::exception&) {
    block = std::move(aside);
    throw;
  }
  block = std::move(aside);
}

void release_scratch() {
  std::vector<ScratchBlocks> dropped;  // Freeing them takes the lock, so they must outlive `guard`.
  const auto guard = lock(Shared::Allocator);
  dropped.reserve(process_wide<AllThreads>().size());
  for (ThreadScratch* scratch : process_wide<AllThreads>()) {
    if (scratch->is_taken.exchange(true, std::memory_order_acquire)) {
      scratch->is_unwanted = true;
      continue;
    }
    dropped.push_back(std::exchange(scratch->blocks, {}));
    scratch->is_taken.store(false, std::memory_order_release);
  }
}

}  // namespace tilefold

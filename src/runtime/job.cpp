#include "runtime/job.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "runtime/scratch.h"

namespace tilefold {
namespace {

constinit thread_local bool is_in_job = false;

}  // namespace

void Job::deal(int64_t tasks, std::span<Share> shares, const Task& task) {
  const int64_t seats = std::ssize(shares);
  shares_ = shares.data();
  for (int64_t i = 0; i < seats; ++i) {
    shares_[i].next.store(i * (tasks / seats) + std::min(i, tasks % seats), std::memory_order_relaxed);
    shares_[i].end = (i + 1) * (tasks / seats) + std::min(i + 1, tasks % seats);
  }
  seats_ = seats;
  task_ = &task;
  context_ = CallContext::current();
  workspace_ = Workspace::current();
  is_drained_.store(false, std::memory_order_relaxed);
}

void Job::work(int64_t seat, const std::atomic<uint64_t>* news, uint64_t seen) try {
  is_in_job = true;
  const std::unique_ptr<bool, void (*)(bool*)> leaving(&is_in_job, [](bool* flag) { *flag = false; });
  const ScopedCallContext context(context_);
  const ScopedWorkspace workspace(workspace_);
  const ScratchUse scratch;
  for (int64_t i = 0; i < seats_ && has_tasks(); ++i) {
    Share& share = shares_[(seat + i) % seats_];
    // Looking first leaves an empty share's cache line where it is.
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
      if (index >= share.end) break;
      poll_caller();
      (*task_)(index);
      if (news != nullptr && news->load(std::memory_order_relaxed) != seen) return;
    }
  }
  if (has_tasks()) is_drained_.store(true, std::memory_order_relaxed);
} catch (...) {
  abandon();
}

void Job::abandon() {
  for (int64_t i = 0; i < seats_; ++i) shares_[i].next = shares_[i].end;
  if (!has_failed_.exchange(true)) error_ = std::current_exception();
}

void Job::throw_if_failed() {
  if (!error_) return;
  has_failed_ = false;
  std::rethrow_exception(std::exchange(error_, nullptr));
}

bool Job::is_working() { return is_in_job; }

}  // namespace tilefold

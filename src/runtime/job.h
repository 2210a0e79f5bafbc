#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <span>

#include "runtime/caller.h"
#include "support/workspace.h"

namespace tilefold {

/// The tasks of one parallel loop. They are dealt to *seats*, one for each thread, of which the caller has the first.
/// A repeated loop gives a seat the same tasks, whose data is in its core's cache and its node's memory.
class Job {
 public:
  using Task = std::function<void(int64_t)>;

  /// The tasks that a seat has left.
  struct alignas(128) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  /// There is a seat for each share. No thread may be working on the job.
  void deal(int64_t tasks, std::span<Share> shares, const Task& task);

  int64_t seats() const { return seats_; }
  bool has_tasks() const { return !is_drained_.load(std::memory_order_relaxed); }

  /// Does the seat's own tasks, and then those that are left of its neighbours'. It stops early if `news` changes.
  void work(int64_t seat, const std::atomic<uint64_t>* news = nullptr, uint64_t seen = 0);

  /// Call it in a `catch` block. No more tasks start, and the exception is kept if it is the job's first.
  void abandon();
  /// Call it once all threads have left.
  void throw_if_failed();

  /// Whether this thread is in `work`, of any job.
  static bool is_working();

 private:
  const Task* task_ = nullptr;
  CallContext context_;
  Workspace* workspace_ = nullptr;
  int64_t seats_ = 0;
  Share* shares_ = nullptr;
  /// The first thread to find every share empty spares the others that search.
  std::atomic<bool> is_drained_ = false;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr error_;
};

}  // namespace tilefold

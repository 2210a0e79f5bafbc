#pragma once

#include <atomic>
#include <cstdint>

namespace tilefold {

/// How far a call has come, for another thread to show. A call is a row of steps, each of equal tasks.
class Progress {
 public:
  /// The one that follows this thread's calls, if any.
  static Progress*& watching() {
    static constinit thread_local Progress* progress = nullptr;
    return progress;
  }

  /// The parts of the whole that are done when the step starts, and when it ends.
  void begin_step(double from, double to) {
    done_ = from;
    step_ = to - from;
  }
  void finish_task(int64_t tasks) { done_ += step_ / static_cast<double>(tasks); }
  double fraction() const { return done_; }

 private:
  std::atomic<double> done_ = 0;
  double step_ = 0;
};

}  // namespace tilefold

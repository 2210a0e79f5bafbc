#pragma once

#include <atomic>
#include <cstdint>

namespace tilefold {

/// The progress of a call, for another thread to display. A call is a sequence of steps, each made of equal tasks.
class Progress {
 public:
  /// The Progress that this thread's calls report to, or null.
  static Progress*& watching() {
    static constinit thread_local Progress* progress = nullptr;
    return progress;
  }

  /// `from` and `to` are the fractions of the call that are done when the step starts and when it ends.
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

#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <thread>

#include "tilefold/team.h"

namespace tilefold {

/// The program that is waiting for a call, such as a Python interpreter. Long loops ask it now and then whether they
/// should go on, which is how Ctrl-C ends a call.
class Caller {
 public:
  /// With `is_due`, the first poll runs `check`. Otherwise the first check waits for the usual interval.
  explicit Caller(bool is_due);
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  virtual ~Caller() = default;

  /// Throws once the call has been stopped. Any thread may poll, but only the one that made the Caller runs `check`.
  void poll();
  /// Makes every later poll throw `reason`, unless the call was already stopped.
  void stop(std::exception_ptr reason);
  void throw_if_stopped() const {
    if (state_.load(std::memory_order_acquire) == State::Stopped) std::rethrow_exception(reason_);
  }

 protected:
  /// Throws to stop the call. It runs about ten times a second, and may call into the library.
  virtual void check() = 0;

 private:
  enum class State : uint8_t { Running, Stopping, Stopped };

  std::thread::id thread_ = std::this_thread::get_id();
  int64_t next_check_ms_;
  std::atomic<State> state_ = State::Running;
  std::exception_ptr reason_;
};

/// The call that a thread is working for. The pool's threads inherit it from the thread that submitted their tasks.
struct CallContext {
  static CallContext& current() {
    static constinit thread_local CallContext context;
    return context;
  }

  Caller* caller = nullptr;
  bool is_interruptible = true;  ///< False while results are written to the caller's own arrays.
  const Team* team = nullptr;    ///< If set, it runs the parallel loops in place of the pool.
};

/// Replaces this thread's context while it lives.
class ScopedCallContext {
 public:
  explicit ScopedCallContext(CallContext context) { CallContext::current() = context; }
  ScopedCallContext(const ScopedCallContext&) = delete;
  ScopedCallContext& operator=(const ScopedCallContext&) = delete;
  ~ScopedCallContext() { CallContext::current() = outer_; }

 private:
  CallContext outer_ = CallContext::current();
};

/// Throws if the caller wants the call to end. It takes a few nanoseconds. Never call it with a lock held.
inline void poll_caller() {
  const CallContext& context = CallContext::current();
  if (context.caller != nullptr && context.is_interruptible) context.caller->poll();
}

/// Runs work that takes milliseconds at least, such as a compilation, with no lock held.
void run_slow_work(const std::function<void()>& work);

/// Runs work that cannot poll on a thread of its own, and polls meanwhile. If the call is stopped, the work
/// continues in the background, so it must own everything that it uses.
void run_abandonable(std::function<void()> work);

/// Installs a function that `run_slow_work` runs its work through. The Python binding uses it to release the GIL.
void wrap_slow_work(void (*wrapper)(const std::function<void()>&));

}  // namespace tilefold

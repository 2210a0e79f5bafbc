#pragma once

#include <ucontext.h>

#include <exception>
#include <functional>

namespace tilefold::ascend {

/// A function with a stack of its own, which can stop midway and go on later, all on one thread.
class Fiber {
 public:
  explicit Fiber(std::function<void()> body) : body_(std::move(body)) {}
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  /// Unwinds a body that has paused.
  ~Fiber();

  /// Gives true if the body has paused, and false if it has returned. Throws what it throws.
  bool resume();
  /// For the body to call.
  void pause();

 private:
  static void enter();
  void release_stack();

  std::function<void()> body_;
  void* stack_ = nullptr;
  ucontext_t own_ = {};
  ucontext_t caller_ = {};
  bool is_paused_ = false;
  bool is_cancelled_ = false;
  std::exception_ptr error_;
};

}  // namespace tilefold::ascend

#pragma once

#include <csetjmp>
#include <exception>
#include <functional>

namespace tilefold {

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
  [[noreturn]] void start();
  void release_stack();

  std::function<void()> body_;
  void* stack_ = nullptr;
  // Unlike swapcontext, a jump makes no system call.
  std::jmp_buf own_ = {};
  std::jmp_buf caller_ = {};
  bool is_paused_ = false;
  bool is_cancelled_ = false;
  std::exception_ptr error_;
};

}  // namespace tilefold

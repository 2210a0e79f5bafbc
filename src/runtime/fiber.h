#pragma once

#include <csetjmp>
#include <cstddef>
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
  /// Where one side stopped. Unlike swapcontext, a jump makes no system call.
  struct Place {
    std::jmp_buf registers = {};
    const void* stack = nullptr;
    size_t stack_bytes = 0;
  };

  static void leave_for(const Place& to);
  static void arrive_from(Place& from);
  static void switch_stacks(Place& from, Place& to);
  static void enter();
  [[noreturn]] void start();
  void release_stack();

  std::function<void()> body_;
  void* stack_ = nullptr;
  Place own_;
  Place caller_;
  bool is_paused_ = false;
  bool is_cancelled_ = false;
  std::exception_ptr error_;
};

}  // namespace tilefold

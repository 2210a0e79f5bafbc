#pragma once

#include <boost/context/fiber.hpp>
#include <cstddef>
#include <exception>
#include <functional>

namespace tilefold {

/// A function with a stack of its own, which can pause midway and be resumed later, all on one thread. The device
/// models run each simulated core or GPU thread on one.
class Fiber {
 public:
  explicit Fiber(std::function<void()> body) : body_(std::move(body)) {}
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  /// Unwinds the stack of a body that has paused.
  ~Fiber();

  /// Runs the body until it pauses, giving true, or returns, giving false. Rethrows the body's exception.
  bool resume();
  /// Called by the body, to return from `resume`.
  void pause();

 private:
  void create();
  void switch_sides();
  void before_switch() const;
  void after_switch();

  std::function<void()> body_;
  /// The side that is not running: the body while it is paused, and the caller of `resume` while the body runs.
  boost::context::fiber other_;
  const void* other_stack_ = nullptr;
  size_t other_stack_bytes_ = 0;
  bool is_cancelled_ = false;
  std::exception_ptr error_;
};

}  // namespace tilefold

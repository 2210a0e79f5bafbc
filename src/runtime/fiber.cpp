// A fortified longjmp refuses to go to another stack.
#undef _FORTIFY_SOURCE

#include "runtime/fiber.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <utility>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "tilefold/error.h"

namespace tilefold {
namespace {

constexpr size_t kStackBytes = size_t{1} << 20;
constexpr size_t kGuardBytes = size_t{64} << 10;

struct Cancelled {};

/// makecontext can pass no pointer.
constinit thread_local Fiber* starting = nullptr;

}  // namespace

// AddressSanitizer must be told of every change of stack.
#ifdef __SANITIZE_ADDRESS__
void Fiber::leave_for(const Place& to) {
  __asan_handle_no_return();
  __sanitizer_start_switch_fiber(nullptr, to.stack, to.stack_bytes);
}
void Fiber::arrive_from(Place& from) { __sanitizer_finish_switch_fiber(nullptr, &from.stack, &from.stack_bytes); }
#else
void Fiber::leave_for(const Place& /*to*/) {}
void Fiber::arrive_from(Place& /*from*/) {}
#endif

[[gnu::noinline]] void Fiber::switch_stacks(Place& from, Place& to) {
  if (_setjmp(from.registers) == 0) {
    leave_for(to);
    _longjmp(to.registers, 1);
  }
  arrive_from(to);
}

Fiber::~Fiber() {
  is_cancelled_ = true;
  if (is_paused_) switch_stacks(caller_, own_);
  release_stack();
}

void Fiber::release_stack() {
  if (stack_ != nullptr) munmap(std::exchange(stack_, nullptr), kStackBytes);
}

void Fiber::enter() {
  Fiber& fiber = *starting;
  arrive_from(fiber.caller_);
  try {
    fiber.body_();
  } catch (...) {
    fiber.error_ = std::current_exception();
  }
  switch_stacks(fiber.own_, fiber.caller_);
}

void Fiber::start() {
  void* const stack =
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) throw MemoryError("there is no memory for a simulated core's stack");
  stack_ = stack;
  mprotect(stack_, kGuardBytes, PROT_NONE);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stack_, 0, kStackBytes};
  context.uc_link = nullptr;
  makecontext(&context, enter, 0);
  starting = this;
  own_.stack = stack_;
  own_.stack_bytes = kStackBytes;
  leave_for(own_);
  setcontext(&context);
  throw InternalError("a fiber cannot be started");
}

bool Fiber::resume() {
  if (std::exchange(is_paused_, false)) {
    switch_stacks(caller_, own_);
  } else if (_setjmp(caller_.registers) == 0) {
    start();
  } else {
    arrive_from(own_);
  }
  if (!is_paused_) release_stack();
  if (error_) std::rethrow_exception(error_);
  return is_paused_;
}

void Fiber::pause() {
  is_paused_ = true;
  switch_stacks(own_, caller_);
  if (is_cancelled_) throw Cancelled();
}

}  // namespace tilefold

// A fortified longjmp refuses to go to another stack.
#undef _FORTIFY_SOURCE

#include "runtime/fiber.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <utility>

#include "tilefold/error.h"

namespace tilefold {
namespace {

constexpr size_t kStackBytes = size_t{1} << 20;
constexpr size_t kGuardBytes = size_t{64} << 10;

struct Cancelled {};

/// makecontext can pass no pointer.
constinit thread_local Fiber* starting = nullptr;

[[gnu::noinline]] void switch_stacks(std::jmp_buf from, std::jmp_buf to) {
  if (_setjmp(from) == 0) _longjmp(to, 1);
}

}  // namespace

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
  try {
    fiber.body_();
  } catch (...) {
    fiber.error_ = std::current_exception();
  }
  _longjmp(fiber.caller_, 1);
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
  setcontext(&context);
  throw InternalError("a fiber cannot be started");
}

bool Fiber::resume() {
  if (std::exchange(is_paused_, false)) {
    switch_stacks(caller_, own_);
  } else if (_setjmp(caller_) == 0) {
    start();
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

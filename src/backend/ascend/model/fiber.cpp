#include "backend/ascend/model/fiber.h"

#include <sys/mman.h>

#include <utility>

#include "tilefold/error.h"

namespace tilefold::ascend {
namespace {

constexpr size_t kStackBytes = size_t{1} << 20;
constexpr size_t kGuardBytes = size_t{64} << 10;

struct Cancelled {};

/// makecontext can pass no pointer.
constinit thread_local Fiber* starting = nullptr;

}  // namespace

Fiber::~Fiber() {
  is_cancelled_ = true;
  if (is_paused_) swapcontext(&caller_, &own_);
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
}

bool Fiber::resume() {
  if (!is_paused_) {
    void* const stack =
        mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) throw MemoryError("there is no memory for a core's stack");
    stack_ = stack;
    mprotect(stack_, kGuardBytes, PROT_NONE);
    getcontext(&own_);
    own_.uc_stack = {stack_, 0, kStackBytes};
    own_.uc_link = &caller_;
    makecontext(&own_, enter, 0);
    starting = this;
  }
  is_paused_ = false;
  swapcontext(&caller_, &own_);
  if (!is_paused_) release_stack();
  if (error_) std::rethrow_exception(error_);
  return is_paused_;
}

void Fiber::pause() {
  is_paused_ = true;
  swapcontext(&own_, &caller_);
  if (is_cancelled_) throw Cancelled();
}

}  // namespace tilefold::ascend

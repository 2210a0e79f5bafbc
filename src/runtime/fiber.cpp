#include "runtime/fiber.h"

#include <sys/mman.h>

#include <memory>
#include <utility>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include "tilefold/error.h"

namespace tilefold {
namespace {

constexpr size_t kStackBytes = size_t{1} << 20;
constexpr size_t kGuardBytes = size_t{64} << 10;

/// A stack allocator for Boost.Context. Boost's own has a guard of one page, which a kernel's frame could step over.
struct GuardedStack {
  boost::context::stack_context allocate() {
    bottom = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (bottom == MAP_FAILED) throw MemoryError("there is no memory for a simulated core's stack");
    mprotect(bottom, kGuardBytes, PROT_NONE);
    return {.size = kStackBytes, .sp = static_cast<std::byte*>(bottom) + kStackBytes};
  }
  void deallocate(const boost::context::stack_context& stack) const { munmap(bottom, stack.size); }

  void* bottom = nullptr;
};

struct Cancelled {};

}  // namespace

// AddressSanitizer must be told of every change of stack. Boost does that only when it is built to use swapcontext.
#ifdef __SANITIZE_ADDRESS__
void Fiber::before_switch() const {
  __asan_handle_no_return();
  __sanitizer_start_switch_fiber(nullptr, other_stack_, other_stack_bytes_);
}
void Fiber::after_switch() { __sanitizer_finish_switch_fiber(nullptr, &other_stack_, &other_stack_bytes_); }
#else
void Fiber::before_switch() const {}
void Fiber::after_switch() {}
#endif

void Fiber::switch_sides() {
  before_switch();
  other_ = std::move(other_).resume();
  after_switch();
}

Fiber::~Fiber() {
  is_cancelled_ = true;
  if (other_) switch_sides();
}

void Fiber::create() {
  const auto run = [this](boost::context::fiber&& caller) {
    other_ = std::move(caller);
    after_switch();
    try {
      body_();
    } catch (...) {
      error_ = std::current_exception();
    }
    before_switch();
    return std::move(other_);
  };
  GuardedStack allocator;
  const boost::context::stack_context stack = allocator.allocate();
  other_ = {std::allocator_arg, boost::context::preallocated(stack.sp, stack.size, stack), allocator, run};
  other_stack_ = allocator.bottom;
  other_stack_bytes_ = stack.size;
}

bool Fiber::resume() {
  if (!other_) create();
  switch_sides();
  if (error_) std::rethrow_exception(error_);
  return static_cast<bool>(other_);
}

void Fiber::pause() {
  switch_sides();
  if (is_cancelled_) throw Cancelled();
}

}  // namespace tilefold

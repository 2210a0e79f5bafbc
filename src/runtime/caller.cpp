#include "runtime/caller.h"

#include <cfenv>
#include <chrono>
#include <ctime>
#include <future>
#include <memory>
#include <system_error>
#include <utility>

#include "runtime/allocator.h"
#include "runtime/scratch.h"
#include "runtime/thread_pool.h"

namespace tilefold {
namespace {

/// A check may have to wait for Python's GIL, which a busy thread gives up after 5 ms.
constexpr int64_t kCheckIntervalMs = 100;

constinit std::atomic<void (*)(const std::function<void()>&)> slow_work_wrapper = nullptr;

/// The coarse clock is several times quicker to read than std::chrono's.
int64_t now_ms() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

}  // namespace

Caller::Caller(bool is_due) : next_check_ms_(is_due ? 0 : now_ms() + kCheckIntervalMs) {}

void Caller::poll() {
  throw_if_stopped();
  if (std::this_thread::get_id() != thread_ || now_ms() < next_check_ms_) return;
  // A signal handler may make calls of its own in the middle of a tile, which needs its scratch and its overflow flags.
  std::fexcept_t flags{};
  std::fegetexceptflag(&flags, FE_ALL_EXCEPT);
  try {
    const ScopedCallContext outside({});
    with_scratch_set_aside([this] { check(); });
  } catch (const std::exception&) {
    stop(std::current_exception());
    throw;
  }
  std::fesetexceptflag(&flags, FE_ALL_EXCEPT);
  next_check_ms_ = now_ms() + kCheckIntervalMs;
}

void Caller::stop(std::exception_ptr reason) {
  if (State expected = State::Running; !state_.compare_exchange_strong(expected, State::Stopping)) return;
  reason_ = std::move(reason);
  state_ = State::Stopped;
}

void run_slow_work(const std::function<void()>& work) {
  const auto wrapper = slow_work_wrapper.load();
  wrapper != nullptr ? wrapper(work) : work();
}

void run_abandonable(std::function<void()> work) {
  // A new thread reserves a stack and a heap of its own.
  constexpr int64_t kThreadBytes = int64_t{256} << 20;
  const CallContext& context = CallContext::current();
  if (context.caller == nullptr || !context.is_interruptible || !has_room_for(kThreadBytes)) return work();
  const auto task = std::make_shared<std::packaged_task<void()>>(std::move(work));
  std::future<void> done = task->get_future();
  try {
    std::thread([task] {
      prepare_thread();
      (*task)();
    }).detach();
  } catch (const std::system_error&) {
    (*task)();
  }
  while (done.wait_for(std::chrono::milliseconds(kCheckIntervalMs / 4)) != std::future_status::ready) poll_caller();
  done.get();
}

void wrap_slow_work(void (*wrapper)(const std::function<void()>&)) { slow_work_wrapper = wrapper; }

}  // namespace tilefold

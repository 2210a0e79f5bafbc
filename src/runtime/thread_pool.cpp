#include "runtime/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/allocator.h"

namespace tilefold {
namespace {

using Task = std::function<void(int64_t)>;

/// About twice what it takes to wake a parked thread. Spinning longer would starve the next library to run.
constexpr std::chrono::microseconds kSpinTime{60};

/// The free memory needed to start a worker. It is twice the usual stack, because glibc ends the process if a new
/// thread cannot allocate its thread-local data.
constexpr int64_t kWorkerBytes = int64_t{16} << 20;

/// Whether `ready` came true within the time allowed for spinning.
template <class Ready>
bool spin_until(const Ready& ready) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 32; ++i) {
      if (ready()) return true;
      pause_briefly();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// Lets workers into a job while it is open. The caller then waits only for the workers that entered, not for one
/// that is still waking up.
class Gate {
 public:
  void open() { state_ = kOpen; }

  bool try_enter() {
    int64_t state = state_;
    while ((state & kOpen) != 0) {
      if (state_.compare_exchange_weak(state, state + kOneInside)) return true;
    }
    return false;
  }

  void leave() { state_ -= kOneInside; }

  /// Calls `meanwhile` repeatedly if the wait is long.
  template <class Meanwhile>
  void close_and_wait(const Meanwhile& meanwhile) {
    state_ -= kOpen;
    const auto is_empty = [&] { return state_ == 0; };
    if (spin_until(is_empty)) return;
    for (; !is_empty(); std::this_thread::yield()) meanwhile();
  }

 private:
  static constexpr int64_t kOpen = 1;
  static constexpr int64_t kOneInside = 2;

  std::atomic<int64_t> state_ = 0;
};

/// The tasks that one thread starts with. A repeated call gives it the same tasks, whose data is in its cache.
struct alignas(128) Share {
  std::atomic<int64_t> next = 0;
  int64_t end = 0;
};

constinit thread_local OpenMpTeam borrowed_team;

class Pool {
 public:
  void run(int64_t tasks, int64_t threads, const Task& task) {
    grow_to(threads);
    share_out(tasks, std::min(threads, workers_ + 1), task);
    gate_.open();
    ++job_;
    if (parked_ > 0) {
      const std::lock_guard guard(mutex_);
      wake_.notify_all();
    }
    lead(gate_);
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

  /// If the team has fewer members than `threads`, they also do the missing members' shares.
  void run_on(OpenMpTeam team, int64_t tasks, int64_t threads, const Task& task) {
    share_out(tasks, threads, task);
    team_gate_.open();
    auto member = [&] {
      const DefaultFloatMode mode;
      const int64_t self = team.thread_number();
      if (self == 0) return lead(team_gate_);
      if (self >= threads_ || !team_gate_.try_enter()) return;
      work(self);
      team_gate_.leave();
    };
    // 0 asks for the whole team. GNU's runtime would end the threads that a smaller one leaves out.
    team.parallel([](void* data) { (*static_cast<decltype(member)*>(data))(); }, &member, 0, 0);
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

  void start(int64_t threads) {
    grow_to(threads);
    while (started_ < workers_) std::this_thread::yield();
  }

 private:
  void share_out(int64_t tasks, int64_t threads, const Task& task) {
    if (std::ssize(shares_) < threads) shares_ = std::vector<Share>(threads);
    threads_ = threads;
    for (int64_t i = 0; i < threads; ++i) {
      shares_[i].next.store(i * (tasks / threads) + std::min(i, tasks % threads), std::memory_order_relaxed);
      shares_[i].end = (i + 1) * (tasks / threads) + std::min(i + 1, tasks % threads);
    }
    task_ = &task;
    context_ = CallContext::current();
  }

  void grow_to(int64_t threads) {
    try {
      for (; workers_ + 1 < threads && has_room_for(kWorkerBytes); ++workers_)
        std::thread(&Pool::serve, this, workers_ + 1).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads give the same result.
    }
  }

  /// Does its own share, then helps with the others'.
  void work(int64_t self) {
    try {
      const ScopedCallContext context(context_);
      const ScratchUse scratch;
      for (int64_t i = 0; i < threads_; ++i) {
        Share& share = shares_[(self + i) % threads_];
        for (int64_t index = share.next++; index < share.end; index = share.next++) {
          poll_caller();
          (*task_)(index);
        }
      }
    } catch (...) {
      abandon_job();
    }
  }

  /// The calling thread works too, and then waits. It keeps polling, since no other thread can notice an interrupt.
  void lead(Gate& gate) {
    work(0);
    bool is_stopped = false;
    gate.close_and_wait([&] {
      try {
        if (!is_stopped) poll_caller();
      } catch (...) {
        is_stopped = true;
        abandon_job();
      }
    });
  }

  /// Call it in a `catch` block. No more tasks start, and the exception is kept if it is the job's first.
  void abandon_job() {
    for (int64_t i = 0; i < threads_; ++i) shares_[i].next = shares_[i].end;
    const std::lock_guard guard(mutex_);
    if (!error_) error_ = std::current_exception();
  }

  [[noreturn]] void serve(int64_t self) {
    pthread_setname_np(pthread_self(), "tilefold");
    const DefaultFloatMode mode;
    prepare_thread();
    ++started_;
    uint64_t seen = 0;
    bool is_wanted = true;
    while (true) {
      const auto has_news = [&] { return job_ != seen; };
      if (!is_wanted || !spin_until(has_news)) {
        std::unique_lock guard(mutex_);
        ++parked_;
        wake_.wait(guard, has_news);
        --parked_;
      }
      seen = job_;
      if (!gate_.try_enter()) continue;
      is_wanted = self < threads_;
      if (is_wanted) work(self);
      gate_.leave();
    }
  }

  // Workers read these only from inside the gate.
  const Task* task_ = nullptr;
  CallContext context_;
  int64_t threads_ = 0;
  std::vector<Share> shares_;

  Gate gate_;
  Gate team_gate_;  ///< For a borrowed team, so that our own workers stay out.
  std::atomic<uint64_t> job_ = 0;
  std::atomic<int64_t> parked_ = 0;
  int64_t workers_ = 0;
  std::atomic<int64_t> started_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::exception_ptr error_;
};

constinit std::atomic<bool> is_busy = false;
constinit Pool* pool = nullptr;  // Only the thread that set is_busy may use it.

/// Runs in the child after a `fork`, where the worker threads do not exist.
void abandon_pool() {
  pool = nullptr;
  is_busy = false;
}

[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, abandon_pool);

}  // namespace

void borrow_team(OpenMpTeam team) { borrowed_team = team; }

void prepare_thread() {
  // The count is volatile only so that the calls are not optimised away.
  [[maybe_unused]] const volatile int touched =
      std::uncaught_exceptions() + int{CallContext::current().is_interruptible};
}

void start_workers(int64_t threads) {
  if (threads < 2 || borrowed_team.parallel != nullptr || is_busy.exchange(true)) return;
  const std::unique_ptr<std::atomic<bool>, void (*)(std::atomic<bool>*)> release(&is_busy,
                                                                                 [](auto* busy) { *busy = false; });
  if (pool == nullptr) pool = new Pool();
  pool->start(threads);
}

void run_watched(int64_t tasks, int64_t threads, const Task& task) {
  // Nested loops report no progress of their own.
  const std::unique_ptr<Progress, void (*)(Progress*)> progress(std::exchange(Progress::watching(), nullptr),
                                                                [](Progress* same) { Progress::watching() = same; });
  parallel_for(tasks, threads, [&](int64_t index) {
    task(index);
    progress->finish_task(tasks);
  });
}

void run_on_pool(int64_t tasks, int64_t threads, const Task& task) {
  if (is_busy.exchange(true)) {
    return parallel_for(tasks, 1, task);
  }
  try {
    if (pool == nullptr) pool = new Pool();
    if (borrowed_team.parallel != nullptr) {
      pool->run_on(borrowed_team, tasks, std::min(tasks, threads), task);
    } else {
      pool->run(tasks, std::min(tasks, threads), task);
    }
  } catch (...) {
    is_busy = false;
    throw;
  }
  is_busy = false;
}

}  // namespace tilefold

#include "runtime/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <climits>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include "platform/numa.h"
#include "runtime/allocator.h"
#include "runtime/job.h"
#include "support/fail.h"
#include "tilefold/platform.h"

namespace tilefold {
namespace {

using Task = Job::Task;
using Shares = std::span<Job::Share>;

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

/// Waits for the other threads to leave a job. It keeps polling, since no other thread can notice an interrupt.
template <class HaveLeft>
void wait_until(const HaveLeft& have_left, Job& job) {
  if (have_left() || spin_until(have_left)) return;
  for (bool is_stopped = false; !have_left(); std::this_thread::yield()) {
    try {
      if (!is_stopped) poll_caller();
    } catch (...) {
      is_stopped = true;
      job.abandon();
    }
  }
}

constinit thread_local OpenMpTeam borrowed_team;

/// If the team has fewer members than there are shares, they also do the missing members' tasks.
void run_on_team(OpenMpTeam team, int64_t tasks, Shares shares, const Task& task) {
  Job job;
  job.deal(tasks, shares, task);
  std::atomic<int64_t> helpers = 0;
  auto member = [&] {
    const DefaultFloatMode mode;
    if (const int64_t seat = team.thread_number(); seat == 0) {
      job.work(0);
      wait_until([&] { return helpers == 0; }, job);
    } else if (seat < job.seats()) {
      ++helpers;
      job.work(seat);
      --helpers;
    }
  };
  // 0 asks for the whole team. GNU's runtime would end the threads that a smaller one leaves out.
  team.parallel([](void* data) { (*static_cast<decltype(member)*>(data))(); }, &member, 0, 0);
  job.throw_if_failed();
}

void run_on_team(const Team& team, int64_t tasks, Shares shares, const Task& task) {
  Job job;
  job.deal(tasks, shares, task);
  // While this thread waits, the team may give it other work, which may call the library too.
  const ScopedCallContext outside({});
  const ScopedWorkspace heap(nullptr);
  std::atomic<int64_t> done = 0;
  const auto member = [&](int64_t seat) {
    const DefaultFloatMode mode;
    job.work(seat);
    ++done;
  };
  team(job.seats(), std::cref(member));
  if (done != job.seats()) fail<ValueError>("the team returned after {} of its {} members", done.load(), job.seats());
  job.throw_if_failed();
}

/// Workers, and the jobs that callers have posted for them. A job's seats go to consecutive workers, which start after
/// those of the other jobs. Where that gives a worker several seats, the workers divide evenly among the jobs.
///
/// No cache line is written by all the workers. To enter a job, a worker names it in a line of its own and then checks
/// that it is open. To end it, the caller closes it and then waits only for the workers that name it, not for one that
/// is still waking up.
class Pool {
 public:
  /// False if there are too many jobs already.
  bool run(int64_t tasks, Shares shares, const Task& task) {
    grow_to(std::ssize(shares));
    const std::unique_ptr<Post, Release> post(take_post(), {this});
    if (!post) return false;
    post->workers = worker_count_;
    post->job.deal(tasks, shares.first(std::min(std::ssize(shares), post->workers + 1)), task);
    post->first_worker = seats_before(*post);
    post->helpers.store(post->job.seats() - 1, std::memory_order_relaxed);
    post->is_open.store(true, std::memory_order_release);
    ++news_;
    wake_below(*post, 0);
    post->job.work(0);
    post->is_open = false;
    // A worker without a seat may be looking at the job, too.
    for (int64_t i = 0; i < worker_count_; ++i)
      wait_until([&] { return workers_[i]->inside != post.get(); }, post->job);
    post->job.throw_if_failed();
    return true;
  }

  void start(int64_t threads) {
    grow_to(threads);
    while (started_ < worker_count_) std::this_thread::yield();
  }

 private:
  /// Each woken worker wakes this many more, so that the caller does not spend a system call on every one.
  static constexpr int64_t kWakeFanOut = 4;

  struct alignas(128) Post {
    int64_t worker_at(int64_t seat) const { return (first_worker + seat - 1) % workers; }
    /// 0 if it has none.
    int64_t seat_of(int64_t worker) const {
      const int64_t seat = worker < workers ? 1 + (worker + workers - first_worker % workers) % workers : 0;
      return seat < job.seats() ? seat : 0;
    }

    std::atomic<bool> is_open = false;
    std::atomic<int64_t> helpers = 0;  ///< The seats that it has for workers.
    // Workers read the rest only from inside.
    int64_t first_worker = 0;
    int64_t workers = 0;
    Job job;
  };

  struct Worker {
    alignas(128) std::atomic<const Post*> inside = nullptr;
    alignas(128) std::atomic<int> is_parked = 0;
    pthread_t thread = {};
  };

  struct Release {
    void operator()(const Post* post) const { pool->taken_ &= ~(uint64_t{1} << (post - pool->posts_.data())); }
    Pool* pool;
  };

  Post* take_post() {
    for (uint64_t taken = taken_; ~taken != 0;) {
      const int free = std::countr_one(taken);
      if (taken_.compare_exchange_weak(taken, taken | uint64_t{1} << free)) return &posts_[free];
    }
    return nullptr;
  }

  int64_t seats_before(const Post& post) const {
    int64_t seats = 0;
    for (const Post* other = posts_.data(); other != &post; ++other)
      seats += other->helpers.load(std::memory_order_relaxed);
    return seats;
  }

  void wake_below(const Post& post, int64_t seat) {
    const int64_t end = std::min(kWakeFanOut * (seat + 1) + 1, post.job.seats());
    for (int64_t below = kWakeFanOut * seat + 1; below < end; ++below) {
      std::atomic<int>& is_parked = workers_[post.worker_at(below)]->is_parked;
      if (is_parked != 0 && is_parked.exchange(0) != 0) {
        is_parked.notify_one();
      } else {
        wake_below(post, below);
      }
    }
  }

  void grow_to(int64_t threads) {
    threads = std::min(threads, kMaxCores);
    if (worker_count_ + 1 >= threads) return;
    const std::lock_guard guard(growing_);
    try {
      for (int64_t i = worker_count_; i + 1 < threads && has_room_for(kWorkerBytes); ++i) {
        workers_[i] = std::make_unique<Worker>();
        std::thread thread(&Pool::serve, this, i);
        workers_[i]->thread = thread.native_handle();
        thread.detach();
        ++worker_count_;
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads give the same result.
    }
    const std::vector<CpuSet> nodes = nodes_for_team(worker_count_ + 1);
    for (size_t i = 1; i < nodes.size(); ++i)
      pthread_setaffinity_np(workers_[i - 1]->thread, sizeof(CpuSet), nodes[i].data());
  }

  /// Works on the open jobs in which it has a seat, until there is news. Gives whether it had one, if any job was open.
  std::optional<bool> help(int64_t self, uint64_t seen, bool was_woken) {
    uint64_t taken = taken_;
    std::optional<bool> has_seat;
    if (taken == 0) return has_seat;
    uint64_t later = taken;
    for (int64_t skipped = self % std::popcount(taken); skipped > 0; --skipped) later &= later - 1;
    for (int next = std::countr_zero(later); taken != 0 && news_ == seen;) {
      next = (next + std::countr_zero(std::rotr(taken, next))) % 64;
      taken &= ~(uint64_t{1} << next);
      Post& post = posts_[next];
      workers_[self]->inside = &post;
      if (post.is_open) {
        const int64_t seat = post.seat_of(self);
        has_seat = has_seat.value_or(false) || seat > 0;
        if (seat > 0 && post.job.has_tasks()) {
          if (was_woken) wake_below(post, seat);
          post.job.work(seat, &news_, seen);
        }
      }
      workers_[self]->inside.store(nullptr, std::memory_order_release);
    }
    return has_seat;
  }

  [[noreturn]] void serve(int64_t self) {
    pthread_setname_np(pthread_self(), "tilefold");
    const DefaultFloatMode mode;
    prepare_thread();
    ++started_;
    // A caller waits only for the workers that it knows of.
    while (worker_count_ <= self) std::this_thread::yield();
    std::atomic<int>& is_parked = workers_[self]->is_parked;
    for (bool is_wanted = true, was_woken = false;;) {
      const uint64_t seen = news_;
      is_wanted = help(self, seen, was_woken).value_or(is_wanted);
      const auto has_news = [&] { return news_ != seen; };
      was_woken = !is_wanted || !spin_until(has_news);
      if (!was_woken) continue;
      is_parked = 1;
      if (!has_news()) is_parked.wait(1);
      is_parked = 0;
    }
  }

  alignas(128) std::atomic<uint64_t> news_ = 0;  ///< Counts the jobs that have been opened.
  std::atomic<uint64_t> taken_ = 0;              ///< A bit for each post.
  std::array<Post, 64> posts_;
  std::atomic<int64_t> worker_count_ = 0;
  std::atomic<int64_t> started_ = 0;
  std::array<std::unique_ptr<Worker>, kMaxCores> workers_;
  std::mutex growing_;
};

constinit std::atomic<Pool*> pool = nullptr;

Pool& the_pool() {
  if (pool == nullptr) {
    auto made = std::make_unique<Pool>();
    if (Pool* none = nullptr; pool.compare_exchange_strong(none, made.get())) return *made.release();
  }
  return *pool;
}

/// The worker threads do not exist in the child of a `fork`.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { pool = nullptr; });

}  // namespace

void borrow_team(OpenMpTeam team) { borrowed_team = team; }

void prepare_thread() {
  // The count is volatile only so that the calls are not optimised away.
  [[maybe_unused]] const volatile int touched =
      std::uncaught_exceptions() + int{CallContext::current().is_interruptible};
}

void start_workers(int64_t threads) {
  if (threads > 1 && borrowed_team.parallel == nullptr && !Job::is_working()) the_pool().start(threads);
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
  if (Job::is_working()) return parallel_for(tasks, 1, task);
  // On the stack, since a prepared call allocates nothing, and the heap is slow to align.
  const int64_t seats = std::min({tasks, threads, kMaxCores});
  void* const memory = __builtin_alloca_with_align(seats * sizeof(Job::Share), CHAR_BIT * alignof(Job::Share));
  const Shares shares(static_cast<Job::Share*>(memory), seats);
  std::ranges::uninitialized_default_construct(shares);
  if (const Team* const team = CallContext::current().team) return run_on_team(*team, tasks, shares, task);
  if (borrowed_team.parallel != nullptr) return run_on_team(borrowed_team, tasks, shares, task);
  if (!the_pool().run(tasks, shares, task)) parallel_for(tasks, 1, task);
}

}  // namespace tilefold

#pragma once

#include <cstdint>
#include <functional>

#include "runtime/caller.h"
#include "runtime/float_mode.h"
#include "runtime/progress.h"
#include "runtime/scratch.h"

namespace tilefold {

/// The entry points of an OpenMP runtime that another library has loaded. Its threads spin for milliseconds after each
/// of that library's loops, so ours would find no free core.
struct OpenMpTeam {
  void (*parallel)(void (*member)(void*), void* data, unsigned threads, unsigned flags) = nullptr;  // GOMP_parallel
  int (*thread_number)() = nullptr;  // omp_get_thread_num
};

/// Runs the calling thread's parallel loops on this team instead of the pool's workers. An empty team undoes that.
void borrow_team(OpenMpTeam team);

/// Makes glibc allocate this thread's thread-local data, ours and that of C++ exceptions. It would otherwise do so at
/// the first use, perhaps to throw a MemoryError, and it ends the process if that fails.
void prepare_thread();

/// Starts enough workers for a loop on `threads` threads, and returns once they have allocated their own memory.
void start_workers(int64_t threads);

void run_on_pool(int64_t tasks, int64_t threads, const std::function<void(int64_t)>& task);
/// As parallel_for, reporting to this thread's Progress.
void run_watched(int64_t tasks, int64_t threads, const std::function<void(int64_t)>& task);

/// Calls `task(i)` for every i below `tasks`, in the default floating-point mode, on up to `threads` threads of which
/// the caller is one. Calls from several threads share the pool's workers, and a nested one does all its tasks
/// itself. The first exception that a task throws reaches the caller, and no task starts after it. The Caller is
/// polled between tasks, so only a long task needs to poll it too.
template <class Task>
void parallel_for(int64_t tasks, int64_t threads, const Task& task) {
  const DefaultFloatMode mode;
  if (tasks > 1 && Progress::watching() != nullptr) return run_watched(tasks, threads, std::cref(task));
  if (tasks > 1 && threads > 1) return run_on_pool(tasks, threads, std::cref(task));
  for (int64_t i = 0; i < tasks; ++i) {
    if (i > 0) poll_caller();
    task(i);
  }
}

}  // namespace tilefold

#include "runtime/process_lock.h"

#include <pthread.h>

#include <array>
#include <memory>

namespace tilefold {
namespace {

constinit std::array<std::mutex, static_cast<size_t>(Shared::Allocator) + 1> mutexes;

std::shared_mutex forking;

void lock_all() {
  forking.lock();
  for (std::mutex& mutex : mutexes) mutex.lock();
}

void unlock_all() {
  for (std::mutex& mutex : mutexes) mutex.unlock();
}

void resume_parent() {
  unlock_all();
  forking.unlock();
}

void start_child() {
  unlock_all();
  // glibc knows a writer by its thread's number, which has changed, so it could not be unlocked.
  std::construct_at(&forking);
}

[[maybe_unused]] const int kForkHandlers = pthread_atfork(lock_all, resume_parent, start_child);

}  // namespace

std::unique_lock<std::mutex> lock(Shared state) { return std::unique_lock(mutexes[static_cast<size_t>(state)]); }

std::shared_lock<std::shared_mutex> put_off_forks() { return std::shared_lock(forking); }

}  // namespace tilefold

#include "runtime/process_lock.h"

#include <pthread.h>

#include <array>

namespace tilefold {
namespace {

constinit std::array<std::mutex, static_cast<size_t>(Shared::Allocator) + 1> mutexes;

void lock_all() {
  for (std::mutex& mutex : mutexes) mutex.lock();
}

void unlock_all() {
  for (std::mutex& mutex : mutexes) mutex.unlock();
}

[[maybe_unused]] const int kForkHandlers = pthread_atfork(lock_all, unlock_all, unlock_all);

}  // namespace

std::unique_lock<std::mutex> lock(Shared state) { return std::unique_lock(mutexes[static_cast<size_t>(state)]); }

}  // namespace tilefold

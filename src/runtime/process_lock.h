#pragma once

#include <cstdint>
#include <mutex>
#include <shared_mutex>

namespace tilefold {

/// The pieces of process-wide state, each with its own lock. A thread that holds one lock may take only later ones.
enum class Shared : uint8_t { Options, Plans, Driver, Code, Jit, Allocator };

/// Locks the state. `fork` takes every such lock first, so a child never inherits state that is half changed.
[[nodiscard]] std::unique_lock<std::mutex> lock(Shared state);

/// Makes `fork` wait, while a library such as LLVM may be holding locks of its own. Any number of threads may do so at
/// once. Take it before any of the locks above.
[[nodiscard]] std::shared_lock<std::shared_mutex> put_off_forks();

/// The process's one `T`. It is never destroyed, because other threads may still be using it during exit. Call it
/// with the lock that guards it held, so that `fork` cannot catch it half constructed.
template <class T>
T& process_wide() {
  static T* const kInstance = new T();
  return *kInstance;
}

}  // namespace tilefold

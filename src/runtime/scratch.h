#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

// Working memory that each thread keeps from one call to the next.

namespace tilefold {

/// The calling thread's scratch. It stays valid until the thread calls this again, or its ScratchUse ends.
std::byte* thread_scratch(int64_t bytes);

/// Scratch for work that may call back into the library, or keep the memory. It is reused once the pointer is released.
std::shared_ptr<void> lend_scratch(int64_t bytes);

struct ScratchBlock {
  std::shared_ptr<void> memory;
  int64_t bytes = 0;
};

struct ScratchBlocks {
  ScratchBlock own;
  ScratchBlock lent;
};

/// While one lives, `release_scratch` leaves this thread's scratch alone. They may nest. In a prepared call, it holds
/// scratch from the call's Workspace instead, and gives that back when it ends.
class ScratchUse {
 public:
  ScratchUse();
  ScratchUse(const ScratchUse&) = delete;
  ScratchUse& operator=(const ScratchUse&) = delete;
  ~ScratchUse();

 private:
  struct ThreadScratch* scratch_ = nullptr;  ///< Null in a prepared call.
  ScratchBlocks prepared_;
  ScratchBlocks* outer_ = nullptr;
};

/// Runs work that may call the library, while this thread's scratch holds values that are still needed.
void with_scratch_set_aside(const std::function<void()>& work);

/// Frees the scratch of every thread. A thread that is in a call frees its own when the call ends.
void release_scratch();

}  // namespace tilefold

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tilefold {

/// From this size on, memory comes in huge pages and is kept for reuse, since faulting it in costs more than
/// filling it.
inline constexpr int64_t kLargeAllocationBytes = int64_t{2} << 20;

/// Uninitialised memory on a cache-line boundary. Throws a MemoryError. Arrays that are written together should differ
/// in `place`, which staggers large ones within a page.
std::shared_ptr<void> allocate(int64_t bytes, int64_t place = 0);

/// Working memory that belongs to the calling thread until it asks again.
std::byte* thread_scratch(int64_t bytes);

/// The same for work that may call back into the library, or keep the memory. The thread reuses it once it is dropped.
std::shared_ptr<void> lend_scratch(int64_t bytes);

/// Returns the memory kept for reuse to the system.
void release_spare_memory();

}  // namespace tilefold

#pragma once

#include <cstdint>
#include <memory>

namespace tilefold {

/// From this size on, memory comes in huge pages and is kept for reuse, since faulting it in costs more than
/// filling it.
inline constexpr int64_t kLargeAllocationBytes = int64_t{2} << 20;

/// Uninitialised memory on a cache-line boundary. Throws a MemoryError. Give arrays that are written together different
/// values of `stagger`: large ones then start at different offsets within a page, and do not compete for cache sets.
/// During a prepared call, it comes from that call's Workspace.
std::shared_ptr<void> allocate(int64_t bytes, int64_t stagger = 0);

/// For memory that another library has allocated, and nobody has touched yet. It then takes far fewer page faults.
void ask_for_huge_pages(uintptr_t address, int64_t bytes);

/// Whether the system would grant this many more bytes now. It takes two system calls, and touches no memory.
bool has_room_for(int64_t bytes);

/// Whether even a small allocation may fail, as it may under `ulimit -v` or `-d`, or without overcommit.
bool is_memory_limited();

/// Returns the memory kept for reuse to the system.
void release_spare_memory();

}  // namespace tilefold

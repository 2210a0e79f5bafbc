#include "support/workspace.h"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <new>

#include "support/arithmetic.h"
#include "support/fail.h"

namespace tilefold {
namespace {

constexpr uint64_t kOffsetMask = 0xFFFF'FFFF;
constexpr int64_t kMaxWorkspaceBytes = kOffsetMask * Workspace::kAlignment;

uint64_t with_top(uint64_t list, uint64_t offset) { return (list | kOffsetMask) + 1 + offset; }

}  // namespace

/// It lies just before its block.
struct alignas(Workspace::kAlignment) Workspace::Header {
  FreeList* home = nullptr;
  std::atomic<uint64_t> next = 0;
};

Workspace::Workspace(int64_t bytes)
    : bytes_(std::min(bytes, kMaxWorkspaceBytes)),
      start_(static_cast<std::byte*>(
          mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (start_ == MAP_FAILED) fail<MemoryError>("cannot reserve {} bytes of addresses", bytes_);
}

Workspace::~Workspace() { munmap(start_, bytes_); }

Workspace::Header& Workspace::header_at(uint64_t offset) const { return reinterpret_cast<Header*>(start_)[offset - 1]; }

void* Workspace::take(int64_t bytes) {
  if (bytes > bytes_) return nullptr;
  const auto size =
      static_cast<int>(std::bit_width(static_cast<uint64_t>(std::max(bytes, kAlignment) - 1) / kAlignment));
  FreeList& list = size < kSmallSizes ? small_[sched_getcpu() % small_.size()].by_size[size] : large_[size];
  for (uint64_t top = list.load(std::memory_order_acquire); (top & kOffsetMask) != 0;) {
    Header& header = header_at(top & kOffsetMask);
    const uint64_t rest = with_top(top, header.next.load(std::memory_order_relaxed));
    if (list.compare_exchange_weak(top, rest, std::memory_order_acquire)) return &header + 1;
  }
  return take_fresh(kAlignment << size, list);
}

void* Workspace::take_fresh(int64_t bytes, FreeList& home) {
  int64_t first = used_bytes_;
  do {
    if (first + kAlignment + bytes > bytes_) return nullptr;
  } while (!used_bytes_.compare_exchange_weak(first, first + kAlignment + bytes));
  constexpr int64_t kHugePageBytes = int64_t{2} << 20;
  const int64_t lead = -reinterpret_cast<intptr_t>(start_ + first) & (kHugePageBytes - 1);
  if (bytes > kHugePageBytes) madvise(start_ + first + lead, floor_align(bytes - lead, kHugePageBytes), MADV_HUGEPAGE);
  return new (start_ + first) Header{&home} + 1;
}

void Workspace::give_back(void* memory) {
  const uint64_t offset = (static_cast<std::byte*>(memory) - start_) / kAlignment;
  Header& header = header_at(offset);
  uint64_t top = header.home->load(std::memory_order_relaxed);
  do {
    header.next.store(top & kOffsetMask, std::memory_order_relaxed);
  } while (!header.home->compare_exchange_weak(top, with_top(top, offset), std::memory_order_release));
}

}  // namespace tilefold

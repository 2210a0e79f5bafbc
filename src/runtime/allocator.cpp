#include "runtime/allocator.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdlib>
#include <fstream>
#include <functional>

#include "support/arithmetic.h"
#include "support/fail.h"
#include "support/workspace.h"

namespace tilefold {
namespace {

constexpr int64_t kCacheLineBytes = 64;
constexpr int64_t kHugePageBytes = int64_t{2} << 20;
/// Extra room for `offset_in_page`. It is a multiple of every size of small page.
constexpr int64_t kTailBytes = int64_t{64} << 10;
constexpr int64_t kMaxSpareBytes = int64_t{256} << 20;
constexpr int64_t kAddressSpaceBytes = int64_t{1} << 57;

struct alignas(kCacheLineBytes) CacheLine {
  std::array<std::byte, kCacheLineBytes> bytes;
};

using CacheLines = CacheLine[];  // NOLINT(*-c-arrays): the standard library asks for one.

struct Mapping {
  void* address;
  int64_t bytes;
};

/// Freed mappings. It has no lock, since every call with a large result takes one and gives it back. Where threads
/// race, a mapping that is not quite the newest may be reused, or one that is not quite the oldest unmapped.
class Spares {
 public:
  /// The newest of this size, or null.
  void* take(int64_t bytes) {
    return claim([&](const Mapping& mapping) { return mapping.bytes == bytes; }, std::greater()).address;
  }

  /// Runs in deleters, so it must not allocate.
  void give(Mapping mapping) {
    if (mapping.bytes <= kMaxSpareBytes) {
      shrink_to(kMaxSpareBytes - mapping.bytes);
      for (Slot& slot : slots_) {
        if (uintptr_t empty = 0; slot.mapping != 0 || !slot.mapping.compare_exchange_strong(empty, packed(mapping)))
          continue;
        slot.age = ++clock_;
        total_bytes_ += mapping.bytes;
        return;
      }
    }
    munmap(mapping.address, mapping.bytes);
  }

  void shrink_to(int64_t bytes) {
    while (total_bytes_ > bytes) {
      const Mapping oldest = claim([](const Mapping&) { return true; }, std::less());
      if (oldest.address == nullptr) return;
      munmap(oldest.address, oldest.bytes);
    }
  }

 private:
  struct Slot {
    std::atomic<uintptr_t> mapping = 0;
    std::atomic<uint64_t> age = 0;
  };

  /// The number of huge pages goes in the address's low bits, which are zero.
  static uintptr_t packed(Mapping mapping) {
    return reinterpret_cast<uintptr_t>(mapping.address) | mapping.bytes / kHugePageBytes;
  }
  static Mapping unpacked(uintptr_t word) {
    const auto pages = static_cast<int64_t>(word % kHugePageBytes);
    return {std::bit_cast<void*>(word - pages), pages * kHugePageBytes + kTailBytes};
  }

  Mapping claim(const auto& suits, const auto& is_preferred) {
    while (true) {
      Slot* best = nullptr;
      uintptr_t best_word = 0;
      for (Slot& slot : slots_) {
        const uintptr_t word = slot.mapping;
        if (word == 0 || !suits(unpacked(word)) ||
            (best != nullptr && !is_preferred(slot.age.load(), best->age.load())))
          continue;
        best = &slot;
        best_word = word;
      }
      if (best == nullptr) return {nullptr, 0};
      if (!best->mapping.compare_exchange_strong(best_word, 0)) continue;
      total_bytes_ -= unpacked(best_word).bytes;
      return unpacked(best_word);
    }
  }

  std::array<Slot, kMaxSpareBytes / kHugePageBytes> slots_;
  std::atomic<int64_t> total_bytes_ = 0;
  std::atomic<uint64_t> clock_ = 0;
};

constinit Spares spares;

[[noreturn]] void refuse(int64_t bytes) { fail<MemoryError>("cannot allocate {} bytes", bytes); }

/// Maps one huge page too many and trims, since only aligned memory gets huge pages. Null on failure.
void* map_aligned(int64_t bytes) {
  void* const mapped =
      mmap(nullptr, bytes + kHugePageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const auto start = reinterpret_cast<intptr_t>(mapped);
  const int64_t lead = ceil_align(start, kHugePageBytes) - start;
  std::byte* const aligned = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(aligned + bytes, kHugePageBytes - lead);
  madvise(aligned, bytes, MADV_HUGEPAGE);
  return aligned;
}

void* obtain_mapping(int64_t bytes) {
  if (void* const spare = spares.take(bytes)) return spare;
  if (void* const fresh = map_aligned(bytes)) return fresh;
  spares.shrink_to(0);
  return map_aligned(bytes);
}

/// On Zen 3, two streams of non-temporal stores at the same offset in their pages take up to ten times as long, if a
/// stream of loads trails them by a few lines. This cycles through sixteen offsets, with consecutive ones far apart.
int64_t offset_in_page(int64_t stagger) { return stagger * 1280 % 4096; }

bool can_map(int64_t bytes) {
  void* const mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return mapped != MAP_FAILED && munmap(mapped, bytes) == 0;
}

bool has_limit(int resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

bool never_overcommits() {
  constexpr int kStrictAccounting = 2;
  static constinit std::atomic<int> mode = -1;
  if (mode < 0) {
    int read = 0;
    std::ifstream("/proc/sys/vm/overcommit_memory") >> read;
    mode = read;
  }
  return mode == kStrictAccounting;
}

}  // namespace

std::shared_ptr<void> allocate(int64_t bytes, int64_t stagger) {
  if (bytes > kAddressSpaceBytes) refuse(bytes);
  // One block holds the count of owners too. Taking a block costs as much as a small kernel.
  if (Workspace::current() != nullptr)
    return std::allocate_shared_for_overwrite<CacheLines>(WorkAllocator<CacheLine>(), ceil_div(bytes, kCacheLineBytes));
  if (bytes < kLargeAllocationBytes) {
    // Not aligned_alloc: glibc's leaves fragments that keep freed blocks from merging, so the heap grows.
    auto* const block = static_cast<std::byte*>(std::malloc(ceil_align(bytes, kCacheLineBytes) + kCacheLineBytes));
    if (block == nullptr) refuse(bytes);
    const auto start = reinterpret_cast<intptr_t>(block);
    return {block + (ceil_align(start, kCacheLineBytes) - start), [block](void*) { std::free(block); }};
  }
  const int64_t mapped_bytes = ceil_align(bytes, kHugePageBytes) + kTailBytes;
  void* const address = obtain_mapping(mapped_bytes);
  if (address == nullptr) refuse(bytes);
  return {static_cast<std::byte*>(address) + offset_in_page(stagger),
          [address, mapped_bytes](void*) { spares.give({address, mapped_bytes}); }};
}

void ask_for_huge_pages(uintptr_t address, int64_t bytes) {
  const int64_t first = ceil_align(static_cast<int64_t>(address), kHugePageBytes);
  const int64_t pages = (static_cast<int64_t>(address) + bytes - first) / kHugePageBytes;
  if (pages > 0) madvise(std::bit_cast<void*>(first), pages * kHugePageBytes, MADV_HUGEPAGE);
}

bool has_room_for(int64_t bytes) {
  if (can_map(bytes)) return true;
  release_spare_memory();
  return can_map(bytes);
}

bool is_memory_limited() { return has_limit(RLIMIT_AS) || has_limit(RLIMIT_DATA) || never_overcommits(); }

void release_spare_memory() {
  spares.shrink_to(0);
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace tilefold

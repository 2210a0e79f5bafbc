#include "runtime/allocator.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <fstream>
#include <vector>

#include "runtime/process_lock.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace tilefold {
namespace {

constexpr int64_t kCacheLineBytes = 64;
constexpr int64_t kHugePageBytes = int64_t{2} << 20;
/// Extra room for `offset_in_page`. It is a multiple of every size of small page.
constexpr int64_t kTailBytes = int64_t{64} << 10;
constexpr int64_t kMaxSpareBytes = int64_t{256} << 20;
constexpr int64_t kAddressSpaceBytes = int64_t{1} << 57;

struct Mapping {
  void* address;
  int64_t bytes;
};

/// Freed mappings, oldest first.
class Spares {
 public:
  Spares() { mappings_.reserve(kMaxSpareBytes / kHugePageBytes + 1); }

  /// Null if none has this size.
  void* take(int64_t bytes) {
    const auto found = std::ranges::find(mappings_.rbegin(), mappings_.rend(), bytes, &Mapping::bytes);
    if (found == mappings_.rend()) return nullptr;
    void* const address = found->address;
    mappings_.erase(std::prev(found.base()));
    total_bytes_ -= bytes;
    return address;
  }

  /// Runs in deleters, so it must not allocate.
  void give(Mapping mapping) {
    mappings_.push_back(mapping);
    total_bytes_ += mapping.bytes;
    shrink_to(kMaxSpareBytes);
  }

  void shrink_to(int64_t bytes) {
    for (; total_bytes_ > bytes; mappings_.erase(mappings_.begin())) {
      munmap(mappings_.front().address, mappings_.front().bytes);
      total_bytes_ -= mappings_.front().bytes;
    }
  }

 private:
  std::vector<Mapping> mappings_;
  int64_t total_bytes_ = 0;
};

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
  const auto guard = lock(Shared::Allocator);
  auto& spares = process_wide<Spares>();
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
  if (bytes < kLargeAllocationBytes) {
    // Not aligned_alloc: glibc's leaves fragments that keep freed blocks from merging, so the heap grows.
    auto* const block = static_cast<std::byte*>(std::malloc(ceil_align(bytes, kCacheLineBytes) + kCacheLineBytes));
    if (block == nullptr) refuse(bytes);
    const auto start = reinterpret_cast<intptr_t>(block);
    return {block + (ceil_align(start, kCacheLineBytes) - start), [block](void*) { std::free(block); }};
  }
  if (bytes > kAddressSpaceBytes) refuse(bytes);
  const int64_t mapped_bytes = ceil_align(bytes, kHugePageBytes) + kTailBytes;
  void* const address = obtain_mapping(mapped_bytes);
  if (address == nullptr) refuse(bytes);
  return {static_cast<std::byte*>(address) + offset_in_page(stagger), [address, mapped_bytes](void*) {
            const auto guard = lock(Shared::Allocator);
            process_wide<Spares>().give({address, mapped_bytes});
          }};
}

bool has_room_for(int64_t bytes) {
  if (can_map(bytes)) return true;
  release_spare_memory();
  return can_map(bytes);
}

bool is_memory_limited() { return has_limit(RLIMIT_AS) || has_limit(RLIMIT_DATA) || never_overcommits(); }

void release_spare_memory() {
  const auto guard = lock(Shared::Allocator);
  process_wide<Spares>().shrink_to(0);
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace tilefold

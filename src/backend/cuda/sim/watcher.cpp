#include "backend/cuda/sim/watcher.h"

#include <cstdlib>
#include <cstring>
#include <span>

#include "cuda_sim/machine.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace tilefold::cuda {

std::shared_ptr<void> Allocations::add(int64_t bytes) {
  constexpr int64_t kAlignment = 256;
  void* const memory = std::aligned_alloc(kAlignment, ceil_align(bytes + 1, kAlignment));
  if (memory == nullptr) fail<MemoryError>("there is no memory for {} bytes on the model of a GPU", bytes);
  std::memset(memory, 0xFF, bytes);
  const auto begin = reinterpret_cast<uintptr_t>(memory);
  const auto guard = lock(Shared::Allocator);
  spans_[begin] = begin + bytes;
  return {memory, [this, begin](void* freed) {
            const auto freeing = lock(Shared::Allocator);
            spans_.erase(begin);
            std::free(freed);
          }};
}

Allocations::Spans Allocations::snapshot() const {
  const auto guard = lock(Shared::Allocator);
  return spans_;
}

Watcher::Watcher(Allocations::Spans global, const std::byte* shared, int64_t shared_bytes)
    : global_(std::move(global)), shared_(reinterpret_cast<uintptr_t>(shared)), marks_(shared_bytes) {
  if (marks_.size() > cuda_sim::kMaxSharedBytes)
    fail<DeviceFault>("a block asks for {} bytes of shared memory; the most is {}", shared_bytes,
                      cuda_sim::kMaxSharedBytes);
}

void Watcher::check(uint32_t thread, const void* address, size_t bytes, size_t alignment, bool is_store) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  const std::string_view verb = is_store ? "stores" : "loads";
  if ((begin & (alignment - 1)) != 0)
    fail<DeviceFault>("thread {} {} {} bytes at an address that is no multiple of {}", thread, verb, bytes, alignment);
  if (const uintptr_t offset = begin - shared_; offset < cuda_sim::kMaxSharedBytes) {
    if (offset + bytes > marks_.size())
      fail<DeviceFault>("thread {} {} shared memory up to byte {}, and has {}", thread, verb, offset + bytes,
                        marks_.size());
    for (size_t i = 0; i < bytes; ++i) check_shared(thread, offset + i, is_store);
    return;
  }
  const auto after = global_.upper_bound(begin);
  if (after == global_.begin() || begin + bytes > std::prev(after)->second)
    fail<DeviceFault>("thread {} {} {} bytes outside any allocation", thread, verb, bytes);
}

void Watcher::end_block() const {
  if (last_visit_ == phase_start_) throw DeviceFault("a block may end while its cluster reads its shared memory");
}

void Watcher::check_visit(uint32_t thread, size_t offset, size_t bytes) {
  if (offset > marks_.size() || bytes > marks_.size() - offset)
    fail<DeviceFault>("thread {} loads outside another block's shared memory", thread);
  for (SharedByte& mark : std::span(marks_).subspan(offset, bytes)) {
    if (mark.store.interval < block_start_ || mark.store.interval >= phase_start_)
      fail<DeviceFault>("thread {} loads what another block had not stored before the cluster's barrier", thread);
    mark.visit = last_visit_ = phase_start_;
  }
}

void Watcher::check_shared(uint32_t thread, size_t offset, bool is_store) {
  auto& [store, load, visit] = marks_[offset];
  if (is_store && visit == phase_start_)
    fail<DeviceFault>("thread {} stores byte {} of shared memory, which its cluster may be loading", thread, offset);
  const auto races = [&](const Touch& other) { return other.interval == interval_ && other.thread != thread; };
  if (races(store) || (is_store && races(load))) {
    fail<DeviceFault>("thread {} {} byte {} of shared memory, which another has {} with no barrier between", thread,
                      is_store ? "stores" : "loads", offset, races(store) ? "stored" : "loaded");
  }
  if (is_store) {
    store = {interval_, thread};
  } else if (store.interval < block_start_) {
    fail<DeviceFault>("thread {} loads byte {} of shared memory, which none has stored", thread, offset);
  } else {
    load = {interval_, races(load) ? kSeveralThreads : thread};
  }
}

}  // namespace tilefold::cuda

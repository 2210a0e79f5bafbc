// The memory that a run needs only while it lasts. It comes from the heap, unless the thread is working for a prepared
// call, which has reserved a Workspace.

#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace tilefold {

/// Reserved addresses, which any number of threads take blocks of and give back, without a lock. A block's size is a
/// power of two, and it is reused only for that size. Pages cost memory once they are touched.
class Workspace {
 public:
  static constexpr int64_t kAlignment = 128;

  /// The one that this thread's working memory comes from, or null.
  static Workspace*& current() {
    static constinit thread_local Workspace* workspace = nullptr;
    return workspace;
  }

  /// Throws a MemoryError.
  explicit Workspace(int64_t bytes);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  /// Null if it is used up.
  void* take(int64_t bytes);
  void give_back(void* memory);
  bool holds(const void* memory) const {
    return reinterpret_cast<uintptr_t>(memory) - reinterpret_cast<uintptr_t>(start_) < static_cast<uintptr_t>(bytes_);
  }

 private:
  /// A stack of free blocks. The low half is the top block's offset, in units of kAlignment, or 0. The high half counts
  /// changes, so that a thread notices if the top block was taken and given back behind its back.
  using FreeList = std::atomic<uint64_t>;
  struct Header;

  static constexpr int kSmallSizes = 16;
  /// Each core has lists of its own for small blocks, so that small calls share no cache line.
  struct alignas(kAlignment) CoreLists {
    std::array<FreeList, kSmallSizes> by_size = {};
  };

  Header& header_at(uint64_t offset) const;
  void* take_fresh(int64_t bytes, FreeList& home);

  int64_t bytes_;
  std::byte* start_;
  std::array<CoreLists, 64> small_;
  std::array<FreeList, 64> large_ = {};
  std::atomic<int64_t> used_bytes_ = 0;
};

/// Replaces this thread's workspace while it lives. What was taken meanwhile must be given back before it ends.
class ScopedWorkspace {
 public:
  explicit ScopedWorkspace(Workspace* workspace) : outer_(std::exchange(current_, workspace)) {}
  ScopedWorkspace(const ScopedWorkspace&) = delete;
  ScopedWorkspace& operator=(const ScopedWorkspace&) = delete;
  ~ScopedWorkspace() { current_ = outer_; }

 private:
  Workspace*& current_ = Workspace::current();
  Workspace* outer_;
};

template <class T>
struct WorkAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming): the standard's name.

  WorkAllocator() = default;
  template <class Other>
  WorkAllocator(const WorkAllocator<Other>& /*other*/) {}
  bool operator==(const WorkAllocator&) const = default;

  T* allocate(size_t count) const {
    Workspace* const workspace = Workspace::current();
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the items may be pointers.
    void* const memory = workspace != nullptr ? workspace->take(static_cast<int64_t>(count * sizeof(T))) : nullptr;
    return memory != nullptr ? static_cast<T*>(memory) : std::allocator<T>().allocate(count);
  }
  void deallocate(T* items, size_t count) const {
    Workspace* const workspace = Workspace::current();
    void* const memory = static_cast<void*>(items);
    workspace != nullptr && workspace->holds(memory) ? workspace->give_back(memory)
                                                     : std::allocator<T>().deallocate(items, count);
  }
};

/// For code that runs during a call. A `std::vector` there would make a prepared call allocate.
template <class T>
using WorkVector = std::vector<T, WorkAllocator<T>>;

}  // namespace tilefold

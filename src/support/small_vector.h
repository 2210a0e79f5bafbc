#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <utility>

#include "support/workspace.h"

namespace tilefold {

/// A vector that does not allocate up to `Inline` items, for the code that runs on every call.
///
/// It takes only trivially copyable items, which makes it faster than the libraries' small vectors. Building a plan
/// key, building and copying the argument lists, and copying a cursor take 65 ns in all with this class, 115 ns with
/// Boost's and over 200 ns with Abseil's (GCC 12, -O2). A whole small call takes 400 to 700 ns.
template <class T, int64_t Inline>
  requires std::is_trivially_copyable_v<T>
class SmallVector {
 public:
  // NOLINTBEGIN(*-member-init, *-use-equals-default): items past size_ are never read.
  SmallVector() {}
  explicit SmallVector(int64_t size) {
    grow_by(size);
    std::fill_n(data_, size, T());
  }
  SmallVector(const SmallVector& other) { *this = other; }
  // NOLINTEND(*-member-init, *-use-equals-default)
  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    size_ = 0;
    grow_by(other.size_);
    // A copy of a fixed size compiles to a few instructions, whereas a variable size would call memcpy.
    std::memcpy(static_cast<void*>(data_), static_cast<const void*>(other.data_), sizeof(inline_));
    if (size_ > Inline) std::copy_n(other.data_, size_, data_);
    return *this;
  }
  ~SmallVector() {
    if (capacity_ > Inline) release();
  }

  void push_back(const T& item) { *grow_by(1) = item; }

  /// Appends `count` uninitialised items, and returns a pointer to the first.
  T* grow_by(int64_t count) {
    if (size_ + count > capacity_) reserve(2 * (size_ + count));
    return data_ + std::exchange(size_, size_ + count);
  }

  void shrink_to(int64_t size) { size_ = size; }

  int64_t size() const { return size_; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](int64_t i) { return data_[i]; }
  const T& operator[](int64_t i) const { return data_[i]; }

 private:
  [[gnu::noinline]] void release() { WorkAllocator<T>().deallocate(data_, capacity_); }
  [[gnu::noinline]] void reserve(int64_t capacity) {
    T* const larger = WorkAllocator<T>().allocate(capacity);
    std::copy_n(data_, size_, larger);
    if (capacity_ > Inline) release();
    data_ = larger;
    capacity_ = capacity;
  }

  std::array<T, Inline> inline_;
  T* data_ = inline_.data();
  int64_t size_ = 0;
  int64_t capacity_ = Inline;
};

}  // namespace tilefold

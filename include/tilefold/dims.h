#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "tilefold/error.h"

namespace tilefold {

inline constexpr int64_t kMaxRank = 32;

/// One number per dimension: a shape, strides or a list of axes. It never allocates, and copying it costs only the
/// entries in use, which keeps small calls quick.
class Dims {
 public:
  // NOLINTBEGIN(*-member-init, *-use-equals-default): entries past size_ are never read.
  Dims() {}
  Dims(std::span<const int64_t> values) { assign(values); }
  Dims(std::initializer_list<int64_t> values) { assign({values.begin(), values.size()}); }
  Dims(const Dims& other) noexcept { copy(other); }
  // NOLINTEND(*-member-init, *-use-equals-default)
  Dims& operator=(const Dims& other) noexcept {
    if (this != &other) copy(other);
    return *this;
  }
  ~Dims() = default;

  void push_back(int64_t value) {
    if (size_ == kMaxRank) refuse_rank(size_ + 1);
    values_[size_++] = value;
  }

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const int64_t* data() const { return values_.data(); }
  const int64_t* begin() const { return data(); }
  const int64_t* end() const { return data() + size_; }
  int64_t operator[](int64_t i) const { return values_[i]; }
  int64_t& operator[](int64_t i) { return values_[i]; }
  bool operator==(const Dims& other) const { return std::ranges::equal(*this, other); }

 private:
  [[noreturn]] static void refuse_rank(int64_t rank) {
    throw ValueError(std::to_string(rank) + " dimensions were given; at most " + std::to_string(kMaxRank) +
                     " are supported");
  }

  void assign(std::span<const int64_t> values) {
    if (std::ssize(values) > kMaxRank) refuse_rank(std::ssize(values));
    copy(values);
  }

  void copy(std::span<const int64_t> values) noexcept {
    size_ = 0;
    for (const int64_t value : values) values_[size_++] = value;
  }

  int64_t size_ = 0;
  std::array<int64_t, kMaxRank> values_;
};

}  // namespace tilefold

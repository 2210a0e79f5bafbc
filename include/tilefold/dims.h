#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <span>
#include <string>

#include "tilefold/error.h"

namespace tilefold {

inline constexpr int64_t kMaxRank = 32;

/// Any range of integers, but no text.
template <class T>
concept RangeOfIntegers = std::ranges::input_range<T> && std::integral<std::ranges::range_value_t<T>> &&
                          !std::same_as<std::ranges::range_value_t<T>, char>;

/// An integer of any type, or an enumerator, so that a list such as `{v.size() / 3, 3}` needs no casts.
struct AnyInteger {
  template <class T>
    requires(std::is_convertible_v<T, int64_t> && !std::is_floating_point_v<T>)
  constexpr AnyInteger(T number) : value(static_cast<int64_t>(number)) {}

  int64_t value;
};

/// One number per dimension: a shape, strides or a list of axes. It never allocates, and copying it costs only the
/// entries in use, which keeps small calls quick.
class Dims {
 public:
  // NOLINTBEGIN(*-member-init, *-use-equals-default): entries past size_ are never read.
  Dims() {}
  Dims(std::initializer_list<AnyInteger> values) {
    if (std::ssize(values) > kMaxRank) refuse_rank(std::ssize(values));
    for (const AnyInteger each : values) values_[size_++] = each.value;
  }
  template <class Range>
    requires(!std::same_as<std::remove_cvref_t<Range>, Dims> && RangeOfIntegers<Range>)
  Dims(Range&& values) {
    if constexpr (std::ranges::sized_range<Range>) {
      if (std::ranges::ssize(values) > kMaxRank) refuse_rank(static_cast<int64_t>(std::ranges::ssize(values)));
    }
    for (const auto value : values) push_back(AnyInteger(value).value);
  }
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

  void copy(std::span<const int64_t> values) noexcept {
    size_ = 0;
    for (const int64_t value : values) values_[size_++] = value;
  }

  int64_t size_ = 0;
  std::array<int64_t, kMaxRank> values_;
};

}  // namespace tilefold

#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "shape/extent.h"

namespace tilefold::cuda {

/// A number that a launch needs, such as its blocks. In an ordinary call it is known. In an emitted launcher it may
/// follow from the open extents, and is then a formula in C++, such as `gpu::ceil_div(n0, 8)`.
class Size {
 public:
  Size(int64_t number = 0) : hint_(number) {}
  explicit Size(const Extent& extent);
  /// `formula` is a name or a call.
  Size(int64_t hint, std::string formula);

  bool is_known() const { return formula_ == nullptr; }
  bool is(int64_t number) const { return is_known() && hint_ == number; }
  /// Its value if each open extent equals its hint.
  int64_t hint() const { return hint_; }
  std::string text() const { return is_known() ? std::to_string(hint_) : *formula_; }

  friend Size operator+(const Size& a, const Size& b);
  /// Throws a ValueError on overflow.
  friend Size operator*(const Size& a, const Size& b);

 private:
  std::string as_factor() const { return is_sum_ ? '(' + text() + ')' : text(); }

  int64_t hint_;
  std::shared_ptr<const std::string> formula_;
  bool is_sum_ = false;
};

/// For a size that is not negative, and a positive divisor.
Size divided_up(const Size& size, int64_t divisor);
Size at_least_one(const Size& size);
/// 0 if the size is, and otherwise 1.
Size at_most_one(const Size& size);

}  // namespace tilefold::cuda

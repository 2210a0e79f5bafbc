#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <vector>

#include "shape/axes.h"
#include "tilefold/dims.h"

namespace tilefold {

/// An input's extent that each call of an emitted operator chooses. It stands for any number from 0 up.
struct Symbol {
  auto operator<=>(const Symbol&) const = default;

  int64_t index = 0;
  int64_t hint = 0;  ///< The value to assume when estimating a cost.
};

/// A coefficient times some symbols, such as `4 * n0 * n1`.
struct Monomial {
  bool operator==(const Monomial&) const = default;

  int64_t coefficient = 0;
  std::vector<Symbol> symbols;  ///< Sorted. A squared symbol appears twice.
};

/// A size, stride or offset: a sum of monomials. In an ordinary call it is always a plain number, and arithmetic on it
/// allocates nothing.
///
/// Sizes and strides are single monomials. Offsets need sums: the last row of a float32 array of shape (n0, n1) starts
/// at byte `4 * n0 * n1 - 4 * n1`. Like terms are collected and nothing else is simplified, which is enough for `==` to
/// mean "equal for every value of the symbols".
///
/// There is deliberately no `<`. Compare `hint()`s where the answer only affects speed, and use `is_never_negative`
/// where it affects correctness.
class Extent {
 public:
  Extent(int64_t number = 0) : hint_(number) {}
  explicit Extent(Symbol symbol) : Extent(std::vector<Monomial>{{1, {symbol}}}) {}

  /// The value when every symbol equals its hint. For a plain number, the number.
  int64_t hint() const { return hint_; }
  bool is_number() const { return terms_ == nullptr; }
  /// The symbol, if the extent is exactly one symbol.
  std::optional<Symbol> as_symbol() const;
  /// The monomials of the sum; at least one.
  std::vector<Monomial> terms() const;
  /// For a size or a stride. Throws an InternalError on a sum of several monomials.
  Monomial monomial() const;
  /// Whether every coefficient is at least 0. It is conservative: false for `n0 * n0 - n0`.
  bool is_never_negative() const;

  friend bool operator==(const Extent& a, const Extent& b) {
    return a.hint_ == b.hint_ && (a.terms_ == b.terms_ || a.terms() == b.terms());
  }
  friend Extent operator+(const Extent& a, const Extent& b) {
    return a.is_number() && b.is_number() ? Extent(a.hint_ + b.hint_) : sum(a, b);
  }
  friend Extent operator-(const Extent& a, const Extent& b) { return a + b * -1; }
  /// Throws a ValueError on overflow.
  friend Extent operator*(const Extent& a, const Extent& b) {
    int64_t number = 0;
    return a.is_number() && b.is_number() && !__builtin_mul_overflow(a.hint_, b.hint_, &number) ? Extent(number)
                                                                                                : product(a, b);
  }
  /// Divides term by term by a monomial, and leaves the rest to `%`: `(6 * n0 + 5) / (4 * n0)` is 1, with the
  /// remainder `2 * n0 + 5`. So `a % b == 0` means that `b` divides `a` for every value of the symbols.
  friend Extent operator/(const Extent& a, const Extent& b) {
    return a.is_number() && b.is_number() ? Extent(a.hint_ / b.hint_) : quotient(a, b);
  }
  friend Extent operator%(const Extent& a, const Extent& b) { return a - a / b * b; }
  Extent& operator+=(const Extent& other) { return *this = *this + other; }
  Extent& operator*=(const Extent& other) { return *this = *this * other; }

 private:
  explicit Extent(std::vector<Monomial> terms);

  static Extent sum(const Extent& a, const Extent& b);
  static Extent product(const Extent& a, const Extent& b);
  static Extent quotient(const Extent& a, const Extent& b);

  int64_t hint_ = 0;
  std::shared_ptr<const std::vector<Monomial>> terms_;  ///< Null for a plain number.
};

/// Like Dims, a shape or strides, but its entries may have symbols.
class Extents {
 public:
  Extents() = default;
  Extents(std::initializer_list<Extent> items) : items_(items) {}
  Extents(const Dims& numbers) : items_(numbers.begin(), numbers.end()) {}
  static Extents zeros(int64_t count);

  // The kernel IR holds plain Dims, with a list beside them that is empty unless an entry has a symbol. These two
  // convert from and to that form.
  static Extents from(const Dims& hints, const std::vector<Extent>& symbolic);
  std::vector<Extent> if_symbolic() const;

  Dims hints() const;
  bool are_numbers() const;
  Extent product() const;
  /// The entries at these positions, in their order.
  Extents at(const Dims& positions) const;

  void push_back(const Extent& item) { items_.push_back(item); }
  int64_t size() const { return std::ssize(items_); }
  bool empty() const { return items_.empty(); }
  const Extent* begin() const { return items_.data(); }
  const Extent* end() const { return items_.data() + items_.size(); }
  const Extent& operator[](int64_t i) const { return items_[i]; }
  Extent& operator[](int64_t i) { return items_[i]; }
  bool operator==(const Extents&) const = default;

 private:
  boost::container::small_vector<Extent, 4> items_;
};

/// The strides of a dense array whose innermost axis has the stride `unit`. `order` lists the axes from the outermost
/// in memory to the innermost; without it the array is row-major.
Extents dense_strides(const Extents& shape, int64_t unit, const Dims& order);
Extents dense_strides(const Extents& shape, int64_t unit = 1);

/// Changes the offset and strides of an array so that it runs the other way along these axes.
void reverse_axes(const Extents& shape, AxisSet axes, Extent& offset, Extents& strides);

}  // namespace tilefold

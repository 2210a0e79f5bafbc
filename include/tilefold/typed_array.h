#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <numeric>
#include <span>
#include <utility>

#include "tilefold/view.h"

namespace tilefold {

/// A span that keeps its elements alive, so that a loop over those of a temporary is safe.
template <class T>
class OwningSpan : public std::span<T> {
 public:
  OwningSpan(std::span<T> elements, std::shared_ptr<void> owner) : std::span<T>(elements), owner_(std::move(owner)) {}

 private:
  std::shared_ptr<void> owner_;
};

/// The elements of an array with any strides, which it keeps alive. It iterates in row-major order.
template <Element T>
class TypedArray {
 public:
  class Iterator {
   public:
    // NOLINTBEGIN(readability-identifier-naming): the standard's names.
    using iterator_category = std::forward_iterator_tag;
    using value_type = std::remove_const_t<T>;
    using difference_type = std::ptrdiff_t;
    using pointer = T*;
    using reference = T&;
    // NOLINTEND(readability-identifier-naming)

    Iterator() = default;
    Iterator(const TypedArray& array, int64_t position) : array_(&array), position_(position) {
      while (index_.size() < array.shape().size()) index_.push_back(0);
    }

    T& operator*() const { return array_->data_[offset_]; }
    bool operator==(const Iterator& other) const { return position_ == other.position_; }
    Iterator operator++(int) { return std::exchange(*this, ++Iterator(*this)); }
    Iterator& operator++() {
      ++position_;
      for (int64_t axis = index_.size(); axis-- > 0;) {
        offset_ += array_->strides_[axis];
        if (++index_[axis] < array_->shape()[axis]) break;
        offset_ -= std::exchange(index_[axis], 0) * array_->strides_[axis];
      }
      return *this;
    }

   private:
    const TypedArray* array_ = nullptr;
    int64_t position_ = 0;
    int64_t offset_ = 0;
    Dims index_;
  };

  /// Throws a TypeError unless `T` is the array's dtype.
  explicit TypedArray(MutableView array)
      : array_(std::move(array)),
        data_(static_cast<T*>(array_.data)),
        strides_(detail::element_strides(array_, dtype_of<T>())) {}

  const Dims& shape() const { return array_.shape; }
  int64_t size() const { return array_.size(); }
  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, size()}; }

  /// There must be an index for each axis. Their ranges are not checked.
  T& operator()(std::integral auto... index) const {
    if (strides_.size() != sizeof...(index)) detail::expect_rank(array_, sizeof...(index));
    const std::array<int64_t, sizeof...(index)> at = {static_cast<int64_t>(index)...};
    return data_[std::inner_product(at.begin(), at.end(), strides_.begin(), int64_t{0})];
  }

  friend std::ostream& operator<<(std::ostream& stream, const TypedArray& typed) { return stream << typed.array_; }

 private:
  friend struct Adapter<TypedArray>;

  MutableView array_;
  T* data_;
  Dims strides_;
};

template <class T>
struct Adapter<TypedArray<T>> {
  static BasicView<std::conditional_t<std::is_const_v<T>, const void, void>> view(const TypedArray<T>& typed) {
    return typed.array_;
  }
};

}  // namespace tilefold

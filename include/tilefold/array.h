#pragma once

#include <cstring>
#include <memory>
#include <utility>

#include "tilefold/export.h"
#include "tilefold/typed_array.h"
#include "tilefold/view.h"

namespace tilefold {

/// A result: a view that shares ownership of its memory. The result of a call with `out` refers to that memory, and
/// keeps it alive only if `out` does.
class TILEFOLD_API Array : public MutableView {
 public:
  explicit Array(const MutableView& view, std::shared_ptr<void> owner = nullptr) : MutableView(view) {
    if (owner) owner_ = std::move(owner);
  }

  /// One element; no index is needed for a result without dimensions. `T` must be the array's dtype.
  template <Element T>
  T item(const Dims& index = {}) const {
    T value;
    read(dtype_of<T>(), index, &value);
    return value;
  }

  /// The elements of a dense row-major array. A result's axes lie in the order of its input's, and `as` takes any
  /// order.
  template <Element T>
  std::span<T> values() const& {
    detail::element_strides(*this, dtype_of<T>());
    detail::expect_row_major(*this);
    return {static_cast<T*>(data), static_cast<size_t>(size())};
  }
  template <Element T>
  OwningSpan<T> values() const&& {
    return {values<T>(), owner_};
  }

  template <Element T>
  TypedArray<T> as() const {
    return TypedArray<T>(*this);
  }

 private:
  void read(DType as, const Dims& index, void* value) const;
};

}  // namespace tilefold

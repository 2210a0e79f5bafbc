#pragma once

#include <cstring>
#include <memory>
#include <utility>

#include "tilefold/export.h"
#include "tilefold/view.h"

namespace tilefold {

/// A result: a view that shares ownership of its memory. The result of a call with `out` refers to that memory and
/// owns nothing.
class TILEFOLD_API Array : public MutableView {
 public:
  explicit Array(const MutableView& view, std::shared_ptr<void> owner = nullptr)
      : MutableView(view), owner_(std::move(owner)) {}

  /// One element; no index is needed for a result without dimensions. `T` must be the array's dtype.
  template <Element T>
  T item(const Dims& index = {}) const {
    T value;
    read(dtype_of<T>(), index, &value);
    return value;
  }

  /// Keeps the memory alive, if it is not the caller's.
  const std::shared_ptr<void>& owner() const { return owner_; }

 private:
  void read(DType as, const Dims& index, void* value) const;

  std::shared_ptr<void> owner_;
};

}  // namespace tilefold

#pragma once

#include <cstring>
#include <memory>
#include <utility>

#include "tilefold/export.h"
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

 private:
  void read(DType as, const Dims& index, void* value) const;
};

}  // namespace tilefold

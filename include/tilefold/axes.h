#pragma once

#include <cstdint>
#include <initializer_list>

#include "tilefold/dims.h"

namespace tilefold {

/// The axes to reduce: all of them by default, one, or a list. Negative axes count from the end.
struct Axes {
  Axes() = default;
  Axes(int64_t axis) : all(false), list{axis} {}
  Axes(std::initializer_list<AnyInteger> axes) : all(false), list(axes) {}
  template <RangeOfIntegers Range>
  Axes(const Range& axes) : all(false), list(axes) {}

  /// Reduces nothing, as `axis=()` does in Python.
  static Axes none() { return {Dims()}; }

  bool all = true;
  Dims list;
};

}  // namespace tilefold

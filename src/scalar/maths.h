#pragma once

#include <optional>

#include "scalar/function.h"

namespace tilefold {

/// A maths function expanded into basic operations, so that its result has the same bits on every processor. For
/// example, `sin` has a `usual` function that returns (sine, whether |x| is too large for its argument reduction), and
/// a slower `rare` function for those large arguments.
struct Expansion {
  /// Returns the result and, if there is a `rare` function, a bool that says to use that function instead.
  Function usual;
  /// The slow path. Back ends call it only when some lane needs it.
  std::optional<Function> rare = {};
};

/// `op` is Fmod or a later Op, and `dtype` is float32 or float64. docs/accuracy.md has the error bounds.
const Expansion& expansion_of(Op op, DType dtype);

/// The float32 expansion as one function, for a processor that has neither branches nor 64-bit types.
Function expansion_in_32_bits(Op op);

}  // namespace tilefold

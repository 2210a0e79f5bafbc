#pragma once

#include <optional>

#include "scalar/function.h"

namespace tilefold {

/// A maths function spelled out in plain operations, so that it has the same bits on every processor.
struct Expansion {
  /// Gives the result and, if there is a `rare` function, whether that one must give it instead.
  Function usual;
  /// For arguments so unusual that vectors should not pay for them.
  std::optional<Function> rare = {};
};

/// For an operation from Fmod on, and float32 or float64. docs/accuracy.md has the bounds on the errors.
const Expansion& expansion_of(Op op, DType dtype);

/// For float32 on a processor that has neither branches nor anything wider.
Function expansion_in_words(Op op);

}  // namespace tilefold

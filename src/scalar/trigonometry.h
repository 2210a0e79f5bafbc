#pragma once

#include "scalar/builder.h"

namespace tilefold::maths {

/// The sine of x plus so many quarter turns, and whether x is too large for this way of finding it.
Values sin_of_moderate(Value x, int quarters);

/// The same sine, for a finite x that is too large.
Value sin_of_huge(Value x, int quarters);
/// The same for float32, with nothing wider than that.
Value sin_of_huge_in_words(Value x, int quarters);

}  // namespace tilefold::maths

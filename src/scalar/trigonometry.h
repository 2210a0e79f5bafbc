#pragma once

#include "scalar/builder.h"

namespace tilefold::maths {

/// Returns sin(x + quarters * pi / 2), and a bool that is true if |x| is too large for this argument reduction.
Values sin_of_moderate(Value x, int quarters);

/// The same sine for those large finite x, by Payne and Hanek's argument reduction.
Value sin_of_huge(Value x, int quarters);
/// `sin_of_huge` for float32, using only 32-bit types.
Value sin_of_huge_in_32_bits(Value x, int quarters);

}  // namespace tilefold::maths

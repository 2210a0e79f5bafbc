#pragma once

#include "scalar/function.h"

namespace tilefold {

/// Expands a cast between float32 and float16 or bfloat16 into integer and float32 operations, for targets that have no
/// instruction for it.
Function expand_half_cast(DType from, DType to);

}  // namespace tilefold

#pragma once

#include "scalar/function.h"

namespace tilefold {

/// A cast between float32 and float16 or bfloat16, spelled out in integer and float32 operations, for targets that
/// have no instruction for it.
Function expand_half_cast(DType from, DType to);

}  // namespace tilefold

// The 950's Div, Sqrt, Exp and Ln take a subnormal operand for zero, and give zero for a subnormal result. Ascend C has
// modes that do not, but its division then takes over a hundred instructions. This pass scales the operands into the
// normal range instead, and only where it cannot show that no subnormal arises or matters. In `1 / (1 + exp(x))` the
// sum hides whatever the exponential flushes, and is never subnormal itself, so only the quotient is guarded.

#pragma once

#include "scalar/function.h"

namespace tilefold {

/// Only `Kept` needs guards. The 910B's instructions keep subnormals by themselves.
enum class Subnormals : uint8_t { Kept, Flushed, InHardware };

/// Takes a legalised function, in which Op::ExpNonpositive is an exponential that may flush. The result has none.
Function with_subnormals(const Function& function, Subnormals subnormals);

}  // namespace tilefold

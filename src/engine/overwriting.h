// What a caller's arrays must be protected from, when results are stored into them.

#pragma once

#include <cstdint>

#include "kernel/program.h"

namespace tilefold {

/// Whether the data can make a run throw: a check fails, or a scatter meets a label that is out of range.
bool may_fail(const Program& program);

/// Whether an output may overwrite an input that starts at the same address. The last stage must store it, and that
/// stage's kernel must read each element of the input only at the point where the element is overwritten.
bool works_in_place(const Program& program, int64_t input, int64_t output);

}  // namespace tilefold

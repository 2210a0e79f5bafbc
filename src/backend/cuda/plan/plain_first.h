// A kernel whose rows are held runs its plain form first. No result has been stored in place by the time that a thread
// starts again.

#pragma once

#include "backend/cuda/plan/kernel.h"
#include "backend/plan/plain_form.h"

namespace tilefold {

/// `planned` is the one kernel of `program`. It is left as it is unless it has scaled statistics, and both forms can
/// hold their rows in the same way.
GpuKernel with_plain_form_first(GpuKernel planned, const Program& program, const FormulaOfProgram& formula,
                                const Platform& platform);

}  // namespace tilefold

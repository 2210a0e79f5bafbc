// Scaled statistics (transforms/scaled_statistics.h) double the instructions of a layer norm, for the sake of rows that
// are rare. So a kernel whose rows are held runs the plain formula first. Only where a statistic comes out doubtful
// (kernel/rescue.h) do its threads start again, with the scaled one. No result has been stored in place by then.

#pragma once

#include "backend/cuda/plan/kernel.h"
#include "fusion/fusion.h"

namespace tilefold {

/// The formula of a program, from which its plain form can be fused.
struct FormulaOfProgram {
  const Graph& graph;
  const Binding& binding;
  FusionLimits limits;
};

/// `planned` is the one kernel of `program`. It is left as it is unless it has scaled statistics, and both forms can
/// hold their rows in the same way.
GpuKernel with_plain_form_first(GpuKernel planned, const Program& program, const FormulaOfProgram& formula,
                                const Platform& platform);

}  // namespace tilefold

// Scaled statistics (transforms/scaled_statistics.h) double the instructions of a layer norm, for the sake of rows that
// are rare. So a device that holds whole rows may run the *plain form* first, and start again with the scaled one only
// where a statistic comes out doubtful (kernel/rescue.h).

#pragma once

#include <optional>

#include "fusion/fusion.h"

namespace tilefold {

/// The formula of a program, from which its plain form can be fused.
struct FormulaOfProgram {
  const Graph& graph;
  const Binding& binding;
  FusionLimits limits;
};

/// Nothing unless both forms are one kernel, and the plain one has fewer folds.
std::optional<Program> plain_form_of(const Program& scaled, const FormulaOfProgram& formula);

/// A stage of the plain form, which takes the scalars of the scaled one.
struct PlainStage {
  std::shared_ptr<const Stage> stage;
  std::optional<int64_t> sureness;  ///< The result of its `outputs` that is false where a statistic is doubtful.
};

/// Nothing if the stage cannot be part of a plain form.
std::optional<PlainStage> plain_stage_of(const std::shared_ptr<const Stage>& stage, const Program& plain,
                                         const Program& scaled, ScaledScope scope);

}  // namespace tilefold

#pragma once

#include <optional>

#include "backend/ascend/plan/vector_stage.h"

namespace tilefold {

/// Lowers a map, fold or scan stage, or an isolated matrix product: legalises its bodies to 32 bits, cuts them into
/// vector functions, and gives every value that passes between those a plane of local memory. What Ascend cannot do is
/// noted in `refusal`, not thrown.
///
/// `sqrt((x * x).sum(1))` becomes a FoldLoop. Its `before` squares plane 0 of Area::In and folds that into
/// Area::Root, and its `after` writes the root of that to Area::PostOut.
VectorStage vector_stage(const Program& program, const Stage& stage, const Platform& platform);

/// The result keeps the custom stage's axes in their order, and its `reduced` has those that a tile takes whole.
VectorStage vector_stage(const Program& program, const CustomRun& run, const Platform& platform);

/// Lowers a whole kernel as one ResidentLoop, if it consists of reductions over the same axes and of steps between
/// them. If the program has a `plain` form (backend/plan/plain_form.h) that can share its tiles, that is tried first.
std::optional<VectorStage> resident_stage(const Program& program, const Kernel& kernel, const Platform& platform,
                                          const std::optional<Program>& plain);

}  // namespace tilefold

#pragma once

#include "backend/ascend/plan/vector_stage.h"

namespace tilefold {

/// The kernel IR expresses a reverse scan by negative strides, but Ascend's copies only run forwards. This makes the
/// strides positive, and marks the scan as reversed instead. Returns whether every operand then runs forwards.
bool face_forwards(VectorStage& stage);

/// Sorts the axes into memory order.
void order_axes(VectorStage& stage, bool keeps_reduced_order);

}  // namespace tilefold

// Makes the values of tensor calls share planes, as a compiler makes them share registers. A plane is free after its
// value's last use, and most calls may write their result over an operand that dies there. So a softmax's difference,
// exponential and quotient all take the plane that x was widened to.

#pragma once

#include "backend/ascend/plan/vector_stage.h"

namespace tilefold {

/// Renumbers the planes of the work areas in all the stage's calls. It sets those areas' footprints, with the spare
/// planes that the kit needs for scans and for merging states.
void assign_planes(VectorStage& stage);

/// The same for calls that use only Area::Work. Gives the number of planes.
int64_t assign_planes(TensorCalls& calls);

}  // namespace tilefold

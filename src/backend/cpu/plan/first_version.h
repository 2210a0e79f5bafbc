#pragma once

#include "algebra/range_step.h"
#include "kernel/problem.h"

namespace tilefold::cpu {

/// Whether the first version of a stage already checks if its statistics are doubtful (kernel/rescue.h), instead of
/// relying on the processor's overflow and underflow flags alone.
bool checks_from_the_start(const Stage& stage, Hazard hazard);

/// The version of a stage that runs first. For ordinary data it is the only one that runs.
Problem first_version(const Problem& problem);

}  // namespace tilefold::cpu

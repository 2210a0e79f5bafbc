#pragma once

#include <string>

#include "backend/cpu/plan/form.h"
#include "backend/cpu/plan/kernel_tiling.h"
#include "backend/plan/tiling.h"

namespace tilefold::cpu {

/// The loop, and then its variations, such as "along rows, 4 streams".
std::string loop_form_name(const LoopForm& form);

/// The name of the loop form that a stage runs with on this processor. It is empty for
/// a stage that has no outputs. A stage that may be rescued reports the form of the version that runs first.
std::string loop_form_name(const Problem& problem, const Tiling& tiling, const Platform& platform);

/// The same for a stage of a resident kernel. `inner` is the stage's own tiling within one tile of `outer`.
std::string loop_form_name(const Problem& whole, const Tiling& inner, const KernelTiling& outer);

}  // namespace tilefold::cpu

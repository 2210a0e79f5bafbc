#pragma once

#include "backend/cpu/abi.h"
#include "backend/cpu/form.h"

namespace tilefold::cpu {

/// Sets the fields of `steps` that direct prefetching. `tile_columns` counts only for vectors that lie across a last
/// axis.
void aim_prefetches(const Problem& problem, const Form& form, const Target& target, int64_t tile_columns,
                    LeafSteps& steps);

}  // namespace tilefold::cpu

#pragma once

#include <string>
#include <vector>

#include "backend/plan/tiling.h"
#include "kernel/program.h"

namespace tilefold {

/// Why a kernel has its form, and its leading stage its template, in sentences without their full stops.
std::vector<std::string> reasons_for(const Kernel& kernel, bool is_resident, const Problem& leading,
                                     const Tiling& tiling, const Platform& platform);

/// The tiles that each of the platform's cores starts with.
std::vector<int64_t> tiles_by_core(const Tiling& tiling, const Platform& platform);

}  // namespace tilefold

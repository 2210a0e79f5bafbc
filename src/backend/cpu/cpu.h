#pragma once

#include <cstdint>
#include <memory>

#include "backend/executable.h"
#include "tiling/tiling.h"

namespace tilefold::cpu {

/// Finds or compiles the code for a problem that has outputs. `tiling` comes from `tile_for_cpu`.
std::unique_ptr<Executable> prepare(const Problem& problem, const Tiling& tiling, int64_t most_threads);

}  // namespace tilefold::cpu

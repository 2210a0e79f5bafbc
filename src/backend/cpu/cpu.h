#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "backend/executable.h"
#include "tiling/kernel_tiling.h"

namespace tilefold::cpu {

/// Finds or compiles the code for a problem that has outputs.
std::unique_ptr<Executable> prepare(const Problem& problem, const Platform& platform, int64_t most_threads);

/// The same for a resident kernel, with a problem for each stage. It provides its own local buffers.
std::unique_ptr<Executable> prepare(const Program& program, const Kernel& kernel, std::span<const Problem> problems,
                                    const KernelTiling& tiling, const Platform& platform, int64_t most_threads);

}  // namespace tilefold::cpu

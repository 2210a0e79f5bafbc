#pragma once

#include <memory>
#include <optional>

#include "backend/cuda/gpu.h"
#include "backend/executable.h"
#include "kernel/program.h"
#include "tilefold/platform.h"

namespace tilefold::cuda {

/// A whole program. Arrays on the host are copied to the GPU and back at each run.
std::unique_ptr<Executable> prepare(const Program& program, const Platform& platform,
                                    std::optional<int64_t> block_length, Gpu& gpu);

/// Empties the cache of modules. One that a plan still holds stays valid.
void forget_code();

}  // namespace tilefold::cuda

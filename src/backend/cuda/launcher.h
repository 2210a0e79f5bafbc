#pragma once

#include <memory>

#include "backend/cuda/gpu.h"
#include "backend/cuda/job.h"
#include "backend/executable.h"

namespace tilefold::cuda {

/// Runs the job that was planned for `program`. Arrays on the host are copied to the GPU and back at each run. Kernels
/// are compiled at the first run, since their loads depend on the arrays' alignment.
std::unique_ptr<Executable> launcher_for(const Program& program, const Job& job, Gpu& gpu);

/// Empties the cache of modules. A module that a launcher still holds stays valid.
void forget_modules();

}  // namespace tilefold::cuda

#pragma once

#include <vector>

#include "backend/cuda/job.h"
#include "tilefold/explain.h"

namespace tilefold::cuda {

/// Reports each kernel of the job that was planned for `program`, with its source.
std::vector<KernelPlan> describe_job(const Program& program, const Job& job, const Platform& platform);

}  // namespace tilefold::cuda

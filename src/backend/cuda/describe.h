#pragma once

#include <optional>
#include <vector>

#include "kernel/program.h"
#include "tilefold/explain.h"

namespace tilefold {

std::vector<KernelPlan> explain_on_gpu(const Program& program, const Platform& platform,
                                       std::optional<int64_t> block_length);

}  // namespace tilefold

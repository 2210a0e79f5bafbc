#pragma once

#include <vector>

#include "kernel/program.h"

namespace tilefold {

/// Joins stages, which come each after those that it needs, into the program's kernels, and marks the buffers that
/// become local. The largest intermediates are tried first, so the cuts that remain are the cheapest. A join may not
/// make a point of the tile axes hold more than `most_point_bytes` of what was already local.
void group_stages(std::vector<Stage> stages, int64_t most_point_bytes, Program& program);

}  // namespace tilefold

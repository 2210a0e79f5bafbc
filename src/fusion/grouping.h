#pragma once

#include <vector>

#include "kernel/program.h"

namespace tilefold {

/// The last pass of fusion: joins stages into the program's kernels, and marks the temporaries that only one kernel
/// uses as local. Each stage in `stages` must come after those that it depends on, and so will each kernel. Every
/// temporary that passes between two kernels gets a Boundary, which says why they were not joined.
///
/// The largest intermediates are tried first, so the cuts that remain are the cheapest. A join is refused if it would
/// grow the local buffers beyond `max_point_bytes` for each point of the tile axes.
///
/// In `y = x - x.mean(1, keepdims=True)`, the mean and the subtraction become one kernel with the tile axis 0, and the
/// mean is local. In `y - y.mean(0)`, the second mean keeps only axis 1, so it starts another kernel.
void group_stages(std::vector<Stage> stages, int64_t max_point_bytes, Program& program);

}  // namespace tilefold

// Keeps statistics in range on a device, which cannot run a tile again as a CPU does.
//
// Beside each float32 sum that may overflow, the same sweep also adds up the elements times 2^-88; beside each sum of
// squares, also the squares of the elements times 2^88. The statistic then takes whichever sum is in range, and undoes
// the scale. For the norm of [1e30, 1e30], the plain squares are infinite, so the result is sqrt(sum((x / 2^88)^2)) *
// 2^88. There is no branch and no second read, and a result that was in range keeps its bits. For float64 the scale is
// 2^568.

#pragma once

#include "graph/graph.h"

namespace tilefold {

enum class ScaledScope : uint8_t {
  /// Means, variances and norms over axes, unless the graph's only float arrays are float16.
  Moments,
  /// Plain sums too, and the statistics of scans, windows and groups. Products are left to unbounded_steps.h.
  All,
};

Graph with_scaled_statistics(const Graph& graph, ScaledScope scope);

}  // namespace tilefold

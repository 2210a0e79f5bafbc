#pragma once

#include "graph/graph.h"
#include "ops/trace.h"

// From what the user said to what fusion works on: maps, folds and scans with their scalar bodies. Composites are
// spelled out first, and then each operation lowers itself. `x.mean(1)` of float32 becomes, in short:
//
//     n = map(extent(x, 1)) as float32;  s = reduce(x) over (1,) with sum;  map(n, s) s / n

namespace tilefold {

/// The same function without composites.
Recording spelled_out(const Recording& recording);

/// The graph holds for any shapes and numbers that pass its guards. Each output is rounded to its tensor's dtype.
Graph lower(const Recording& given);

}  // namespace tilefold

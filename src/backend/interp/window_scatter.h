#pragma once

#include "backend/interp/visitor.h"

namespace tilefold::interp {

// Each takes the point where a run starts, and gives a bit for each check that fails.

/// In the WindowOrder.
uint64_t slide_window(const Problem& problem, const Window& window, const Visitor& visitor, const Point& start);

/// In the ScatterOrder.
uint64_t scatter_by_label(const Problem& problem, const ScatterStage& scatter, const Visitor& visitor,
                          const Point& start);

}  // namespace tilefold::interp

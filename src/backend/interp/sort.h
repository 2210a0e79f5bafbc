#pragma once

#include "backend/interp/visitor.h"

namespace tilefold::interp {

/// Runs a sort stage on the row at `start`, by sorting all that each slot covers. Gives a bit for each check that
/// fails.
uint64_t answer_query(const Problem& problem, const SortStage& sort, const Visitor& visitor, const Point& start);

}  // namespace tilefold::interp

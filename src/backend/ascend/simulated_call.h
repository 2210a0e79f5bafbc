#pragma once

#include <memory>

#include "backend/backend.h"

namespace tilefold::ascend {

/// Emits the request's graph as an operator, and builds it for the model of the chip. Each run copies the arrays to
/// dense ones in the model's memory, and the results back.
std::unique_ptr<Executable> simulated_call(const PlanRequest& request);

}  // namespace tilefold::ascend

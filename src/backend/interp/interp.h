#pragma once

#include <memory>

#include "backend/executable.h"
#include "kernel/problem.h"

namespace tilefold::interp {

/// Defines what a Problem means, by computing it one output, one fold and one lane at a time in the order of
/// kernel/order.h. It knows nothing of tiles, threads or vectors. The cpu back end must give the same bits, which shows
/// that none of those changes a result.
std::unique_ptr<Executable> prepare(const Problem& problem);

}  // namespace tilefold::interp

#pragma once

#include <memory>

#include "backend/executable.h"
#include "kernel/problem.h"

namespace tilefold::interp {

/// The definition of the kernel IR and of the order of reduction: one output, one fold and one lane at a time. It
/// knows nothing of tiles, so that agreeing with it shows that tiles change nothing.
std::unique_ptr<Executable> prepare(const Problem& problem);

}  // namespace tilefold::interp

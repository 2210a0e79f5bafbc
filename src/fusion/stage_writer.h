#pragma once

#include <vector>

#include "fusion/placement.h"

namespace tilefold {

/// The fourth pass of fusion: turns a placement into stages of the kernel IR, in the order in which they can run. It
/// inlines the scalar functions of each sweep's nodes into one body. Host scalars go into `program.scalars` and
/// `program.checks`, so no body contains an extent or one of the call's numbers.
///
/// `(x * x).sum(1) / x.shape[1]` becomes:
///
///     scalars               s0 = float(x.shape[1])
///     sweep over elements   load x; fold x * x with add
///     sweep over outputs    load state 0 and s0; store state / s0
std::vector<Stage> write_stages(const BoundGraph& bound, const Placement& placement, bool opens_extents,
                                Program& program);

}  // namespace tilefold

#pragma once

#include "backend/ascend/codegen/operator.h"
#include "backend/source/custom_source.h"

namespace tilefold::ascend {

/// `<name>_kernel.h`: the work on a tile, as each stage's CopyIn, Compute and CopyOut.
std::string kernel_source(const Operator& op);
/// The sources of the custom operations, which that header includes.
CustomSources bodies_of(const Operator& op);

/// `<name>_tiling_data.h`, which the host and the kernel share.
std::string tiling_data_source(const Operator& op);

}  // namespace tilefold::ascend

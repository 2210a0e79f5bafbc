#pragma once

#include "backend/ascend/codegen/operator.h"

namespace tilefold::ascend {

/// `<name>_tiling.h`: the checks on a call, its results' shapes, and its TilingData. `kernel_folder` leads from there
/// to the kernel's headers.
std::string tiling_source(const Operator& op, const std::string& kernel_folder);

/// As `kit::DType` spells it.
std::string kit_dtype(DType dtype);

}  // namespace tilefold::ascend

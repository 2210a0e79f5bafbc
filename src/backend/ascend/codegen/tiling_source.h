#pragma once

#include "backend/ascend/codegen/operator.h"

namespace tilefold::ascend {

/// `<name>_tiling.h`: the checks on a call, its results' shapes, and its TilingData. `kernel_folder` is the path from
/// that file to the kernel's headers.
std::string tiling_source(const Operator& op, const std::string& kernel_folder);

/// The dtype's name in emitted host code, such as `kit::DType::FLOAT32`.
std::string kit_dtype(DType dtype);
std::string kit_version(Version::Kind kind);

}  // namespace tilefold::ascend

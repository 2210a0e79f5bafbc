#pragma once

#include <cstdint>

namespace tilefold {

/// A statistic of one fold that scales with its elements. If a sum or a square leaves the range of the dtype, it can
/// be taken of scaled elements, and scaled back.
enum class Homogeneous : uint8_t { Mean, Variance, Deviation, Norm };

}  // namespace tilefold

#pragma once

#include <bitset>
#include <cstdint>
#include <string>

#include "tilefold/axes.h"
#include "tilefold/dims.h"

namespace tilefold {

using AxisSet = std::bitset<kMaxRank>;

/// Negative axes count from the end. As in NumPy, an axis that is out of range is reported before a repeated one.
AxisSet normalize_axes(const Axes& axes, int64_t rank);

int64_t normalize_axis(int64_t axis, int64_t rank);

/// The axes of the set, in ascending order.
Dims list_of(AxisSet axes);

/// The product of the extents along these axes.
int64_t element_count(const Dims& shape, AxisSet axes);

}  // namespace tilefold

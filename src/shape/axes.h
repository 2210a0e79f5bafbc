#pragma once

#include <bitset>
#include <cstdint>
#include <string>

#include "tilefold/dims.h"
#include "tilefold/reduce.h"

namespace tilefold {

using AxisSet = std::bitset<kMaxRank>;

/// Checks the range of every axis, then counts negative ones from the start, then refuses repeats.
AxisSet normalize_axes(const Axes& axes, int64_t rank);

int64_t normalize_axis(int64_t axis, int64_t rank);

/// The members in ascending order.
Dims list_of(AxisSet axes);

/// The product of the extents along these axes.
int64_t element_count(const Dims& shape, AxisSet axes);

}  // namespace tilefold

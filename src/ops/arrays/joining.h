#pragma once

#include "tilefold/building.h"

namespace tilefold {

/// Zeros of `like`'s shape, with `part` in an interval of one axis. Unlike `with_part`, it needs no indexing by an
/// array for any step, so every back end runs it.
Tensor among_zeros(const Tensor& like, int64_t axis, const Interval& interval, const Tensor& part);

}  // namespace tilefold

#pragma once

#include "tilefold/indexing.h"

namespace tilefold {

/// Combines the values of each label below `count`, and leaves out negative labels. The int64 labels have the shape of
/// the values' first axes, in whose place the result has one axis of `count`. Gives the combined values and, for
/// Replace, whether each label has occurred.
Tensors by_label(const Tensor& values, const Tensor& labels, int64_t count, Update update);

}  // namespace tilefold

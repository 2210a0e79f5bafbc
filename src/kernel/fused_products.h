#pragma once

#include "kernel/stage.h"

namespace tilefold {

/// Rewrites each `sum(a * b)` of floats or of bytes to take `a` and `b` as two elements, so that it can use fused
/// multiply-adds.
Stage with_fused_products(Stage stage);

}  // namespace tilefold

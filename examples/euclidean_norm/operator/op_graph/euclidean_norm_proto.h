// The prototype of EuclideanNorm in a graph. Emitted by Tilefold.

#pragma once

#include "graph/operator_reg.h"

namespace ge {

REG_OP(EuclideanNorm)
    .INPUT(x, TensorType({DT_INT32, DT_FLOAT16, DT_BF16, DT_FLOAT}))
    .INPUT(axes, TensorType({DT_INT32, DT_INT64}))
    .OUTPUT(y, TensorType({DT_INT32, DT_FLOAT16, DT_BF16, DT_FLOAT}))
    .ATTR(keep_dims, Bool, false)
    .ATTR(noop_with_empty_axes, Bool, false)
    .OP_END_FACTORY_REG(EuclideanNorm)

}  // namespace ge

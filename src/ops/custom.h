#pragma once

#include <memory>

#include "graph/custom_use.h"
#include "tilefold/tensor.h"

namespace tilefold {

class Trace;

/// `trace` is needed only for an operation with side effects whose inputs are all constants.
Tensors apply(const std::shared_ptr<const CustomDefinition>& op, const Tensors& inputs, const Trace* trace = nullptr);

}  // namespace tilefold

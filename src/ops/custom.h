#pragma once

#include <memory>

#include "graph/custom_use.h"
#include "tilefold/tensor.h"

namespace tilefold {

Tensors apply(const std::shared_ptr<const CustomDefinition>& op, const Tensors& inputs);

}  // namespace tilefold

#pragma once

#include <vector>

#include "backend/ascend/plan/vector_program.h"
#include "backend/source/open_shapes.h"

namespace tilefold::ascend {

/// A program whose sizes, strides and offsets are expressions. The symbol with index i stands for `extents[i]`.
struct OpenProgram {
  std::vector<OpenExtent> extents;
  Binding binding;
  VectorProgram program;
};

/// Plans a graph with as many extents open as possible.
OpenProgram open_program(const Graph& graph, const Binding& example, const Platform& platform, FusionLimits limits);

}  // namespace tilefold::ascend

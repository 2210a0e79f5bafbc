#pragma once

#include <vector>

#include "backend/ascend/plan/vector_program.h"

namespace tilefold::ascend {

/// An extent that may differ from call to call.
struct OpenExtent {
  int64_t input = 0;  ///< The first input that has it, and along which axis.
  int64_t axis = 0;
  int64_t example = 0;
};

/// A program whose sizes, strides and offsets are expressions. The symbol with index i stands for `extents[i]`.
struct OpenProgram {
  std::vector<OpenExtent> extents;
  Binding binding;
  VectorProgram program;
};

/// Plans a graph with as many extents open as possible. Input axes that must be equal share a symbol. An extent keeps
/// the example's value if the graph holds only for some values, as when a slice, an index or a guard depends on it.
///
/// For `(x * w)[1:].sum(1)`, with the examples x (6, 50) and w (50,), the inputs become (6, n0) and (n0,), and x is
/// read from offset `n0`.
OpenProgram open_program(const Graph& graph, const Binding& example, const Platform& platform, FusionLimits limits);

}  // namespace tilefold::ascend

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/binding.h"
#include "kernel/stage.h"

namespace tilefold {

/// Axes that walk all of an array.
struct Traversal {
  Dims extents;
  IndexingMap map;
};

/// How a node's result lies in memory, or would if it were stored.
struct NodeLayout {
  /// A place at which a reshape has joined two dimensions: `dimension` is runs of `run` elements.
  struct Seam {
    int64_t dimension = 0;
    int64_t run = 1;
  };

  /// Dense, with the dimensions in the same order.
  Spec dense(DType dtype) const;
  /// With an axis on each side of every seam, so that the map leads back through the reshapes.
  Traversal traversal() const;

  Dims shape;
  Dims strides;
  std::vector<Seam> seams;
  /// Set for the call's arrays and for ranges, and for views of them. Its strides are left empty.
  std::optional<Operand> memory;
};

/// One per node.
std::vector<NodeLayout> lay_out(const Graph& graph, const Binding& binding);

}  // namespace tilefold

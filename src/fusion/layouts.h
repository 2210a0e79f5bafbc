#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/binding.h"
#include "kernel/stage.h"

namespace tilefold {

/// An iteration space that visits every element of an array once, and its map to the array.
struct Traversal {
  Extents extents;
  IndexingMap map;
};

/// How a node's result lies in memory, or would if it were stored.
struct NodeLayout {
  /// Records that a reshape merged two dimensions into `dimension`, and that the inner one had `run` elements.
  struct Seam {
    int64_t dimension = 0;
    Extent run = 1;
  };

  /// The strides of a dense array whose dimensions lie in the same order.
  Extents dense(DType dtype) const;
  /// Splits the dimensions at every seam, so that a loop can index the arrays from before the reshapes.
  Traversal traversal() const;

  Extents shape;
  Extents strides;  ///< In bytes.
  std::vector<Seam> seams;
  /// Set for the call's arrays, for ranges, and for views of them. Its layout is in `strides` and `offset` instead.
  std::optional<Operand> memory;
  Extent offset = 0;  ///< In bytes.
};

/// The first pass of fusion: a layout for each node. A view of an input is only a new offset and strides, and never a
/// copy. A computed node takes the memory order of its operands.
///
/// For a row-major float32 x of shape (4, 6):
///
///     x.T[1:]               shape (5, 4), strides (4, 24), in x at byte 4
///     exp(x.T)              shape (6, 4), strides (4, 24)
///     exp(x.T).reshape(24)  shape (24,), with a seam of 4, so it is traversed as (6, 4) and can still read x directly
std::vector<NodeLayout> lay_out(const Graph& graph, const Binding& binding);

/// The strides of one of the call's arrays. If its shape has symbols, the array is dense.
Extents strides_of(const Spec& array, const Extents& shape);

/// The axes of an array from the outermost in memory to the innermost.
Dims order_in_memory(const Extents& shape, const Extents& strides);

}  // namespace tilefold

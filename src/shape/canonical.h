#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "shape/axes.h"
#include "tilefold/dims.h"

namespace tilefold {

/// An iteration space as the caller gave it.
struct Space {
  Dims shape;
  AxisSet reduced;
  /// For each operand, its stride in bytes along every axis: all zero in the list where it takes no part.
  std::vector<Dims> element_strides;
  std::vector<Dims> output_strides;
  /// Whether each element's row-major position among the reduced axes is needed.
  bool tracks_position = false;
  /// Whether the reduced axes must be taken in their own order, rather than that of memory.
  bool keeps_reduced_order = false;
  /// Axes that will be cut into tiles. None is merged into the axis outside it, where a tile would not be one range.
  AxisSet tiled = {};
};

struct Axis {
  int64_t extent = 1;
  std::vector<int64_t> stride_bytes;  ///< One per operand.
  int64_t position_stride = 0;
  int64_t source = -1;  ///< The outermost of the caller's axes that it is made of, if any.
};

enum class Emptiness : uint8_t {
  None,
  EmptyA,  ///< There are no outputs.
  EmptyR,  ///< There are outputs, and nothing to reduce into them.
};

/// An iteration space made canonical. Outputs are numbered row-major over the A axes, which gives the same number,
/// the output's *slot*, in `axes` as in `output_axes`. Keeping the two lists apart means that where results are
/// written has no say in how they are computed.
struct Layout {
  static constexpr bool is_reduced(int64_t axis) { return axis % 2 == 1; }

  int64_t rank() const { return std::ssize(axes); }
  bool ends_reduced() const { return is_reduced(rank() - 1); }
  int64_t innermost_a() const { return rank() - (ends_reduced() ? 2 : 1); }
  int64_t innermost_r() const { return rank() - (ends_reduced() ? 1 : 2); }
  /// Such as "ARA".
  std::string pattern() const;

  Emptiness emptiness = Emptiness::None;
  int64_t output_count = 0;
  int64_t reduced_count = 0;      ///< Elements per output.
  std::vector<Axis> axes;         ///< Outermost first, A R A R ..., with at least one of each.
  std::vector<Axis> output_axes;  ///< The A axes alone; at least one.
};

/// The axes from the outermost in memory to the innermost. Where no operand tells two apart they keep their order.
Dims memory_order(const Dims& shape, std::span<const Dims> strides);

/// The order of memory, except that the axes in `ordered` keep their own among themselves.
Dims sweep_order(const Dims& shape, std::span<const Dims> strides, AxisSet ordered);

/// Settles empty input first; otherwise orders the axes as they lie in memory, drops those of one element, merges
/// neighbours that every operand steps through evenly, and pads with axes of one element until A and R alternate.
Layout canonicalize(const Space& space);

}  // namespace tilefold

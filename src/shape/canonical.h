#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "shape/axes.h"
#include "tilefold/dims.h"
#include "tilefold/view.h"

namespace tilefold {

/// An iteration space before it is made canonical. *A axes* are kept, and *R axes* are reduced or scanned.
struct Space {
  Dims shape;
  AxisSet reduced;
  /// Each operand's strides in bytes, in the sweep over elements and in the sweep over outputs. They are all zero in a
  /// sweep that does not touch the operand.
  std::vector<Dims> element_strides;
  std::vector<Dims> output_strides;
  /// Whether each element's row-major position among the reduced axes is needed.
  bool tracks_position = false;
  /// Whether the reduced axes must be visited in index order, rather than in memory order.
  bool keeps_reduced_order = false;
  /// Axes that will be cut into tiles. Such an axis is never merged into the axis outside it, because a tile would
  /// then no longer be one range of indices.
  AxisSet tiled = {};
};

struct Axis {
  int64_t extent = 1;
  std::vector<int64_t> stride_bytes;  ///< One per operand.
  int64_t position_stride = 0;
  int64_t source = -1;  ///< The outermost axis of the Space that was merged into this one; -1 for padding.
};

enum class Emptiness : uint8_t {
  None,
  EmptyA,  ///< There are no outputs.
  EmptyR,  ///< There are outputs, and nothing to reduce into them.
};

/// A canonical iteration space. Outputs are numbered row-major over the A axes, and an output has the same number, its
/// *slot*, in `axes` and in `output_axes`. There are two lists so that the layout of the results cannot affect the
/// order in which they are computed.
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

/// The axes from the outermost in memory to the innermost. Two axes keep their order unless some operand moves
/// along both.
Dims memory_order(const Dims& shape, std::span<const Dims> strides);

/// The order in which a dense copy keeps an array's axes. Those that have one element, or are broadcast, stay in place.
Dims order_of_axes(const Spec& array);

/// As `memory_order`, except that the axes in `ordered` keep their order relative to each other.
Dims sweep_order(const Dims& shape, std::span<const Dims> strides, AxisSet ordered);

/// Sorts the axes into memory order, drops those of one element, merges neighbours that every operand steps through
/// evenly, and inserts axes of one element until A and R alternate. An empty space gets the pattern ARA.
///
/// For example, a dense array of shape (8, 16, 7, 7) that is reduced over (0, 2, 3) becomes ARAR (1, 8, 16, 49).
Layout canonicalize(const Space& space);

}  // namespace tilefold

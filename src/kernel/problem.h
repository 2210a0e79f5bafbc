#pragma once

#include <memory>
#include <optional>
#include <string>

#include "kernel/order.h"
#include "kernel/stage.h"
#include "shape/canonical.h"

namespace tilefold {

/// A stage with canonical axes and a fixed order. It defines every bit of the result, but says nothing of tiles or
/// threads. For `x.sum(2)` on a dense float32 array of shape (8, 100, 1000):
///
///     layout  AR: 800 outputs of 1000 elements each
///     order   leaves of 64 steps in 16 lanes and 4 chains along axis 1
///
/// A custom stage keeps its own axes, and has no layout.
struct Problem {
  /// `T` must be the order of the stage's kind.
  template <class T>
  const T& order_as() const {
    return std::get<T>(order);
  }
  /// Describes the order, for `explain`.
  std::string order_text() const;

  std::shared_ptr<const Stage> stage;
  Layout layout;
  Order order;
};

Problem problem_of(const std::shared_ptr<const Stage>& stage, std::optional<int64_t> leaf_steps = {});

/// For a scatter stage: the axis that leads from the outputs of one group to those of the next.
Axis group_axis_of(const Stage& stage);

/// Converts a stride or an offset in a local operand for a buffer that holds only one tile of these extents.
int64_t within_tile(const Stage& stage, const Operand& operand, const Dims& tile, int64_t bytes);

/// The part of a problem that lies in the first `extents` of its tile axes, with local buffers of the extents `tile`.
/// It keeps the whole problem's order, so tiling never changes a result.
Problem restricted(Problem problem, const Dims& tile, const Dims& extents);

}  // namespace tilefold

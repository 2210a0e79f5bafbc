#pragma once

#include <memory>
#include <optional>
#include <string>

#include "kernel/order.h"
#include "kernel/stage.h"
#include "shape/canonical.h"

namespace tilefold {

/// A stage with its axes made canonical: what is to be computed, down to the bits, but not yet how. A custom
/// stage keeps its own axes, and has neither layout nor order.
struct Problem {
  /// Describes the order, for `explain`.
  std::string order_text() const;

  std::shared_ptr<const Stage> stage;
  Layout layout;
  Order order;
};

Problem problem_of(std::shared_ptr<const Stage> stage, std::optional<int64_t> leaf_steps = {});

/// A stride or an offset in a local operand, once its buffer holds only a tile of these extents.
int64_t within_tile(const Stage& stage, const Operand& operand, const Dims& tile, int64_t bytes);

/// The part of a problem that lies in the first `extents` of its tile axes, with local buffers of the extents `tile`.
/// The order is still the whole problem's, so tiles never change a bit.
Problem restricted(Problem problem, const Dims& tile, const Dims& extents);

}  // namespace tilefold

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "algebra/range_step.h"
#include "algebra/unbounded.h"

namespace tilefold {

/// A sweep's body with a hole for each range step (algebra/range_step.h), so that the holes can be filled in plain or
/// in unbounded arithmetic. In `sqrt(sum_of_squares) + b`, the root is a step, and `rest` is `(step, b) -> step + b`.
struct Outline {
  struct Step {
    RangeStep mark;
    Function plain;
    int64_t param = 0;           ///< The parameter of `rest` that stands for this step's result.
    std::vector<int> arguments;  ///< Instructions of `rest`, which all come before that parameter.
  };

  /// A value in plain arithmetic, and the same value in unbounded arithmetic if that has been computed.
  struct Twin {
    Unbounded best() const { return wide.value_or(Unbounded{plain}); }

    Value plain;
    std::optional<Unbounded> wide = {};
  };
  using Twins = std::vector<Twin>;
  using StepWriter = std::function<Twin(const Step& step, const Twins& arguments)>;

  /// Inlines the body on the sweep's sources, with `write_step` for each step, and gives its results.
  Twins expand(Builder& builder, const Twins& sources, const StepWriter& write_step) const;
  /// The body in plain arithmetic.
  Function plain_body() const;

  Function rest;  ///< Its other parameters are the sweep's sources, in order.
  std::vector<Step> steps;
};

Values plain_values(const Outline::Twins& twins);
Outline::Twins without_twins(const Values& values);

}  // namespace tilefold

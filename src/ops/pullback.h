#pragma once

#include <optional>
#include <vector>

#include "ops/operation.h"
#include "tilefold/gradient.h"

// Reverse-mode differentiation. A *cotangent* is the gradient of some final number with respect to a tensor. Each
// operation has a rule that pulls its results' cotangents back to its operands:
//
//     void pull_back(Pullback& back) const { back.add(x, flip(back.cotangent(), axis)); }
//
// A rule records ordinary operations. A gradient is therefore fused like any formula, and can be differentiated again.

namespace tilefold {

/// Empty where nothing flows, which saves adding zeros, and keeps `0 * inf` out of the other gradients.
using Cotangents = std::vector<std::optional<Tensor>>;

/// Gives the sources' cotangents, in the dtypes that they are computed in. It does not look past a source.
Cotangents pulled_back(const Tensors& results, const Cotangents& cotangents, const Tensors& sources);

/// For each result, whether a gradient can flow from it to one of the sources.
std::vector<bool> reaches_sources(const Tensors& results, const Tensors& sources);

bool is_stop_gradient(const Operation& operation);

class ReversePass;

/// What one operation's rule works with.
class Pullback {
 public:
  Pullback(ReversePass& pass, std::shared_ptr<const Operation> operation)
      : pass_(pass), operation_(std::move(operation)) {}

  /// With halves widened to float32.
  Tensor result(int64_t index = 0) const;
  bool has_cotangent(int64_t index) const;
  /// It has the shape and the dtype of `result(index)`.
  Tensor cotangent(int64_t index = 0) const;
  /// An operand in the dtype of the first result, so that no constant of a rule is rounded to a half.
  Tensor working(const Tensor& operand) const;

  bool wants(const Tensor& operand) const;
  bool wants(const std::optional<Tensor>& operand) const { return operand && wants(*operand); }
  /// Adds to an operand's cotangent, unless that is not wanted. `gradient` has the operand's shape.
  void add(const Tensor& operand, const Tensor& gradient);
  /// The same for an operand that was broadcast to the gradient's shape.
  void add_summed(const Tensor& operand, const Tensor& gradient);
  /// Takes the gradient of another formula of the operands, which has the same results.
  void through(const Tensors& equivalents);

 private:
  ReversePass& pass_;
  std::shared_ptr<const Operation> operation_;
};

/// In the dtype that `x` is computed in.
Tensor working_zeros(const Tensor& x);

/// `x` where the mask is true or absent, and otherwise `fill`.
Tensor masked(const Tensor& x, const std::optional<Tensor>& mask, const Tensor& fill = 0);

}  // namespace tilefold

#pragma once

#include <optional>

#include "ops/lowering.h"
#include "ops/statistics/signature.h"

namespace tilefold {

/// A named reduction along axes.
struct Reduce {
  static constexpr std::string_view kName = "reduction";
  static constexpr OperationKind kKind = OperationKind::Summary;

  TensorType infer() const;
  /// A half-precision result is left in float32.
  Term lower(Lowering& to) const;
  void pull_back(Pullback& back) const;  ///< In axes_gradients.cpp.

  Signature signature;
  /// If not, the result's dtype follows from the elements', so halves that are held in float32 are not rounded first.
  bool has_chosen_dtype = false;
  Tensor x;
  std::optional<Tensor> where = {};
  std::optional<Tensor> unless = {};
  std::optional<Tensor> initial = {};
  std::optional<Tensor> correction = {};
  std::optional<Tensor> min_count = {};
  std::optional<Tensor> ord = {};
};

}  // namespace tilefold

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "algebra/monoid.h"
#include "scalar/promotion.h"

namespace tilefold {

/// No back end makes a leaf longer than this, so a reducer may count or add within one in a narrow dtype.
inline constexpr int64_t kMaxLeafSteps = 128;

/// One loop over the elements of a leaf. `lift` turns each element into a state, `monoid` merges those, and `finish`
/// turns the merged state into the values that are *carried* into the next pass. The last pass returns the leaf's
/// state.
struct LeafPass {
  /// The dtypes of `first`, `pitch` and `steps`, the first parameters of `finish`.
  static std::vector<DType> place_dtypes() { return {DType::Int64, DType::Int64, DType::Int32}; }
  /// (elements, step: int32, carried) -> a state of `monoid`. `step` numbers the leaf's elements from 0.
  Function lift;
  Monoid monoid;
  /// (first: int64, pitch: int64, steps: int32, carried, state) -> carried. The element at `step` has the row-major
  /// position `first + step * pitch` among the reduced axes. `steps` counts masked elements too.
  Function finish;
  /// (elements, step: int32, carried, state) -> state. If set, it adds an element to the state more cheaply
  /// than `lift` and `monoid` would, and perhaps with fewer roundings, as an fma does. Only reducers that have been
  /// prepared for a CPU have it.
  std::optional<Function> fused_step = {};
};

/// How elements become one state. A leaf is a short run of elements, still in cache, which the passes turn into a
/// state of `monoid`; the leaves' states are then merged pairwise. The split lets the work per element stay cheap
/// where merging is expensive. A leaf with no elements must give the identity.
///
/// For a variance, the first pass sums the leaf and carries its mean, the second sums the squared deviations from that
/// mean, and `monoid` merges the leaves' (count, mean, squared deviations) by Chan's formula.
struct Reducer {
  /// The reducers that a CPU may replace by a quicker one, where it knows more of their elements.
  enum class Kind : uint8_t { Other, Sum, Moments, ArgMax, ArgMin };

  /// Whether the result depends on the positions of elements.
  bool reads_position() const;
  bool is_float_sum() const { return kind == Kind::Sum && is_float(elements[0]); }
  /// Throws an InternalError unless all the functions fit together.
  void verify() const;
  std::string to_string() const;

  std::string name;
  std::vector<DType> elements;
  std::vector<LeafPass> passes;
  Monoid monoid;
  /// (elements, position: int64) -> the state of that element alone, for a back end that has no leaves.
  Function single = {};
  /// A leaf is normally folded into several independent accumulators (*chains*) to hide latency. This is false if one
  /// is enough, because a step takes one cycle and every order gives the same bits.
  bool needs_chains = true;
  Kind kind = Kind::Other;
};

}  // namespace tilefold

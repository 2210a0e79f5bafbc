#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "ops/statistics/statistics.h"
#include "scalar/number.h"
#include "shape/axes.h"
#include "tilefold/reduce.h"

namespace tilefold {

enum class Norm : uint8_t { Zero, One, Two, Largest, Smallest, General };

/// Everything in a call that shapes its graph. Extents, strides and the values of scalars do not.
struct Signature {
  static constexpr int8_t kAbsent = -1;

  /// Whether the reduction has no answer for an axis without elements.
  bool needs_elements() const;

  uint32_t axes = 0;
  Reduction reduction = Reduction::Sum;
  Norm norm = Norm::Two;
  DType input = DType::Bool;
  DType result = DType::Bool;

  int8_t rank = 0;
  int8_t where_rank = kAbsent;
  int8_t unless_rank = kAbsent;
  bool keepdims = false;
  bool has_initial = false;
  bool has_correction = false;
  bool has_min_count = false;
  std::array<uint8_t, 1> padding = {};
};
static_assert(std::has_unique_object_representations_v<Signature>, "its bytes are a cache key");

/// Checks the arguments as far as that needs no extents.
Signature signature_of(Reduction reduction, const Spec& x, const ReduceArgs& args);

/// `initial` as a number of the result's dtype. Throws if that dtype cannot hold it.
Number initial_value(const Scalar& initial, DType result);

}  // namespace tilefold

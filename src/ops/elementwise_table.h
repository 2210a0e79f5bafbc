#pragma once

#include <optional>
#include <string_view>

#include "scalar/builder.h"
#include "tilefold/elementwise.h"

namespace tilefold {

/// The dtype that a function computes in, given the one that its operands have in common.
enum class Rule : uint8_t {
  Same,
  NoBool,
  BoolAsInt8,
  NoFloat,
  Integer,   ///< NoFloat and NoBool.
  Shift,     ///< NoFloat and BoolAsInt8.
  Floating,  ///< The narrowest float that holds each operand.
  Quotient,  ///< float64, unless it is a float.
  Compare,   ///< Same, but integers are compared as they are.
  Logic,     ///< bool.
  Double,    ///< float64.
  Stored,    ///< Floating, but halves are rounded and reach the body as halves.
  Scaling,   ///< Floating for the first operand. The second is an integer, and has no say.
};

struct ElementwiseRow {
  Elementwise function;
  std::string_view name;
  int64_t arity;
  Rule rule;
  Value (*body)(const Values&);
  /// The dtype of the result, if it is not the one that the function computes in.
  std::optional<DType> result = {};
};

const ElementwiseRow& row_of(Elementwise function);

}  // namespace tilefold

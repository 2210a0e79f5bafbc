#pragma once

#include <optional>
#include <span>
#include <vector>

#include "algebra/reducer.h"
#include "algebra/scanner.h"
#include "scalar/builder.h"

// Floats with the digits of their dtype, and an int64 for an exponent. Each operation rounds as the plain one does, so
// the two give the same bits wherever the plain one neither overflows nor underflows. It costs about twenty of those.

namespace tilefold {

/// `value` times two to the power of `exponent`. Without an exponent it is a plain scalar of any dtype. With one,
/// `value` is zero, infinite, NaN, or between 1 and 2 in magnitude.
struct Unbounded {
  Value value;
  std::optional<Value> exponent = {};
};

/// Whether the dtype has an unbounded form.
constexpr bool has_unbounded_form(DType dtype) { return dtype == DType::Float32 || dtype == DType::Float64; }

/// Any float times two to the power of a signed integer.
Unbounded unbounded(Value x, Value exponent);

/// `x` times two to the power of `exponent`, which is 0 unless `x` is normal. It rounds once.
Value scaled(Value x, Value exponent);
Value rounded(const Unbounded& x);

/// Inlines a function, with unbounded arithmetic in place of its float arithmetic. Maths functions stay plain.
std::vector<Unbounded> call_unbounded(Builder& builder, const Function& function, std::span<const Unbounded> arguments);

/// Each float as its value and its exponent, and other scalars as they are. The reducers and scanners below take
/// their elements, and hold their states, in this form.
Values unpacked(std::span<const Unbounded> scalars);
std::vector<DType> unpacked_dtypes(const std::vector<DType>& dtypes);
/// The reverse, for scalars of these dtypes.
std::vector<Unbounded> packed(const Values& parts, const std::vector<DType>& dtypes);

Reducer unbounded(const Reducer& reducer);
Scanner unbounded(const Scanner& scanner);

}  // namespace tilefold

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "algebra/reducer.h"
#include "algebra/scanner.h"
#include "scalar/builder.h"

// Floats that cannot overflow or underflow: a significand of the usual precision, with a separate int64 exponent. For
// example, the float32 product 2^100 * 2^100 becomes (1.0, 200) instead of infinity. Each operation rounds as the
// ordinary one does, so both give the same bits wherever the ordinary one stays in range. It is about twenty times as
// slow.

namespace tilefold {

/// `value` times two to the power of `exponent`. Without an exponent it is a plain scalar of any dtype. With one,
/// `value` is zero, infinite, NaN, or between 1 and 2 in magnitude.
struct Unbounded {
  Value value;
  std::optional<Value> exponent = {};
};

/// Whether the dtype has an unbounded form.
constexpr bool has_unbounded_form(DType dtype) { return dtype == DType::Float32 || dtype == DType::Float64; }

/// x * 2^exponent, for any float `x` and any signed integer `exponent`.
Unbounded unbounded(Value x, Value exponent);

/// x * 2^exponent as an ordinary float, rounded once. `exponent` must be 0 unless `x` is normal.
Value scaled(Value x, Value exponent);
Value rounded(const Unbounded& x);

/// Inlines a function, with unbounded arithmetic in place of its float arithmetic. Maths functions are unchanged.
std::vector<Unbounded> call_unbounded(Builder& builder, const Function& function, std::span<const Unbounded> arguments);

/// Flattens each float into (significand, exponent), and leaves other scalars as they are. The reducers and scanners
/// below take their elements, and hold their states, in this form.
Values unpacked(std::span<const Unbounded> scalars);
std::vector<DType> unpacked_dtypes(const std::vector<DType>& dtypes);
/// The inverse of `unpacked`. `dtypes` are those of the original scalars.
std::vector<Unbounded> packed(const Values& parts, const std::vector<DType>& dtypes);

Reducer unbounded(const Reducer& reducer);
/// For a reducer of moments whose elements are plain floats, and are taken as they are. It scales each leaf by a power
/// of two that keeps ordinary arithmetic in range, which is many times quicker.
Reducer unbounded_moments(const Reducer& reducer);
Scanner unbounded(const Scanner& scanner);

}  // namespace tilefold

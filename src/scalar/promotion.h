#pragma once

#include <algorithm>
#include <utility>

#include "tilefold/dtype.h"

namespace tilefold {

constexpr bool is_float(DType dtype) { return kind_of(dtype) == DTypeKind::Float; }
constexpr bool is_signed(DType dtype) { return kind_of(dtype) == DTypeKind::Signed; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || kind_of(dtype) == DTypeKind::Unsigned; }

/// float16 and bfloat16 are storage types: their only operation is a cast to or from float32.
constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

/// The dtype in which arithmetic on this one is done.
constexpr DType compute_dtype(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

/// NumPy's `promote_types`. bfloat16 behaves like float16, and the two together make float32.
constexpr DType promote(DType a, DType b) {
  if (a == b || b == DType::Bool) return a;
  if (a == DType::Bool) return b;
  if (is_float(a) && is_float(b)) return std::max({a, b, DType::Float32});
  if (kind_of(a) == kind_of(b)) return std::max(a, b);
  if (is_float(b) || (is_signed(b) && !is_float(a))) std::swap(a, b);
  // `a` is now of the higher kind. That kind needs twice the size of `b` to hold all of its values.
  const int64_t bytes = 2 * bytes_of(b);
  if (bytes <= bytes_of(a)) return a;
  if (!is_float(a) && bytes <= 8) return integer_dtype(true, bytes);
  return bytes == 4 ? DType::Float32 : DType::Float64;
}

/// NumPy's result for a sum or product: integers widen to 64 bits.
constexpr DType sum_dtype(DType dtype) {
  if (is_float(dtype)) return dtype;
  return kind_of(dtype) == DTypeKind::Unsigned ? DType::UInt64 : DType::Int64;
}

/// NumPy's result for a mean, variance or norm.
constexpr DType mean_dtype(DType dtype) { return is_float(dtype) ? dtype : DType::Float64; }

/// Whether a cast stays within its kind or moves to a later one, in the order bool, integer, float.
constexpr bool keeps_kind(DType from, DType to) {
  return from == DType::Bool || is_float(to) || (is_integer(from) && is_integer(to));
}

}  // namespace tilefold

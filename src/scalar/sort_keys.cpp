#include "scalar/sort_keys.h"

#include "scalar/promotion.h"

namespace tilefold {
namespace {

/// It is its own inverse.
Value with_negatives_flipped(Value bits) {
  return bits ^ select(bits < 0, gap_key(*bits.builder, bits.dtype), bits.like(0));
}

Value with_sign_flipped(Value bits) { return bits ^ bits.builder->constant(Number::lowest(bits.dtype)); }

bool is_unsigned_as_wide(DType values, DType key) {
  return kind_of(values) == DTypeKind::Unsigned && bytes_of(values) == bytes_of(key);
}

}  // namespace

DType key_dtype(DType values, bool needs_gaps) {
  const bool is_wide = bytes_of(values) == 8 || (needs_gaps && !has_key_to_spare(values, DType::Int32));
  return is_wide ? DType::Int64 : DType::Int32;
}

bool has_key_to_spare(DType values, DType key) { return is_float(values) || bytes_of(values) < bytes_of(key); }

Value gap_key(Builder& builder, DType key) { return builder.constant(Number::highest(key)); }

Value key_of(Value x, DType key) {
  if (is_float(x.dtype)) return select(is_nan(x), gap_key(*x.builder, key), with_negatives_flipped(bitcast(x, key)));
  return is_unsigned_as_wide(x.dtype, key) ? with_sign_flipped(cast(x, key)) : cast(x, key);
}

Value value_of_key(Value key, DType values) {
  if (is_float(values)) return bitcast(with_negatives_flipped(key), values);
  return cast(is_unsigned_as_wide(values, key.dtype) ? with_sign_flipped(key) : key, values);
}

}  // namespace tilefold

#pragma once

#include "scalar/builder.h"

// Sorts and selections compare *keys*: int32s or int64s that are in the order of the values they stand for. A float's
// key is its bits, with those of the magnitude flipped if it is negative, so -0.0 has the key -1 and 0.0 has the key 0.
// The highest key marks a *gap*: a NaN, or an element that is left out.

namespace tilefold {

/// With `needs_gaps` it has a key to spare above all values, unless they are 64-bit integers.
DType key_dtype(DType values, bool needs_gaps);

/// Whether no value but NaN has the highest key.
bool has_key_to_spare(DType values, DType key);

Value gap_key(Builder& builder, DType key);
/// `x` is no half.
Value key_of(Value x, DType key);
/// The inverse. Every NaN comes back with the same bits.
Value value_of_key(Value key, DType values);

}  // namespace tilefold

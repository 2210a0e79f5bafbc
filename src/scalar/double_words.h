#pragma once

#include "scalar/builder.h"

namespace tilefold {

/// A 64-bit integer held in two uint32 values, for targets that have only 32-bit arithmetic.
struct DoubleWord {
  Value low;
  Value high;
};

DoubleWord operator+(const DoubleWord& a, const DoubleWord& b);
DoubleWord operator-(const DoubleWord& a, const DoubleWord& b);
DoubleWord operator-(const DoubleWord& x);
DoubleWord operator*(const DoubleWord& a, const DoubleWord& b);
DoubleWord select(Value condition, const DoubleWord& a, const DoubleWord& b);
Value are_equal(const DoubleWord& a, const DoubleWord& b);
Value is_less(const DoubleWord& a, const DoubleWord& b, bool is_signed);

/// Converts a uint32 to float32, for targets that can only convert signed integers.
Value unsigned_to_float(Value x);
/// Converts to float32. The result is exact below 2^24, rounded once below 2^32, and within one ULP beyond.
Value to_float(const DoubleWord& x, bool is_signed);
/// Converts from float32, saturating as Number::cast does.
DoubleWord from_float(Value x, bool is_signed);

}  // namespace tilefold

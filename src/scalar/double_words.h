#pragma once

#include "scalar/builder.h"

namespace tilefold {

/// A 64-bit integer as two uint32.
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

/// For a uint32, without casting one.
Value unsigned_to_float(Value x);
/// Exact below 2^24, rounded once below 2^32, and within one ULP beyond.
Value to_float(const DoubleWord& x, bool is_signed);
/// As Number::cast from float32.
DoubleWord from_float(Value x, bool is_signed);

}  // namespace tilefold

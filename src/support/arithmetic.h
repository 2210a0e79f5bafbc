#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "tilefold/error.h"

namespace tilefold {

// The rounding functions take a non-negative value and a positive divisor.
constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return value / divisor + (value % divisor != 0 ? 1 : 0); }
constexpr int64_t ceil_align(int64_t value, int64_t unit) { return ceil_div(value, unit) * unit; }
constexpr int64_t floor_align(int64_t value, int64_t unit) { return value / unit * unit; }
constexpr int64_t floor_power_of_two(int64_t value) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(value)));
}
constexpr int64_t ceil_power_of_two(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
}
constexpr int64_t ceil_log2(int64_t value) {
  return static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(value - 1)));
}

inline int64_t checked_mul(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) throw ValueError("the array is too large: its size overflows 64 bits");
  return result;
}

inline int64_t checked_product(std::span<const int64_t> values) {
  int64_t result = 1;
  for (const int64_t value : values) result = checked_mul(result, value);
  return result;
}

}  // namespace tilefold

#pragma once

#include <cstdint>
#include <string>

#include "tilefold/dtype.h"

namespace tilefold {

/// One value of any dtype, held as its bits, zero-extended to 64.
struct Number {
  /// These convert as a cast does: floats round to nearest even, integers wrap, and a float that an integer dtype
  /// cannot hold saturates, NaN becoming 0.
  static Number from_double(DType dtype, double value);
  static Number from_signed(DType dtype, int64_t value);
  static Number from_unsigned(DType dtype, uint64_t value);

  /// The ends of the dtype's range; infinities for floats.
  static Number lowest(DType dtype);
  static Number highest(DType dtype);

  /// Reads or writes memory that need not be aligned. Any non-zero byte is a true bool.
  static Number load(DType dtype, const void* address, bool byte_swapped);
  void store(void* address, bool byte_swapped) const;

  Number cast(DType to) const;
  double as_double() const;
  /// For signed integers.
  int64_t as_signed() const;
  std::string to_string() const;

  bool operator==(const Number&) const = default;

  DType dtype = DType::Bool;
  uint64_t bits = 0;
};

/// The result is an int64, a uint64 or a float64.
Number number_of(const Scalar& scalar);

}  // namespace tilefold

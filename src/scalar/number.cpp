#include "scalar/number.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "scalar/promotion.h"

namespace tilefold {
namespace {

static_assert(std::endian::native == std::endian::little, "a Number's bytes are the low bytes of its bits");

int width_of(DType dtype) { return static_cast<int>(8 * bytes_of(dtype)); }
uint64_t all_ones(DType dtype) { return ~uint64_t{0} >> (64 - width_of(dtype)); }
uint64_t swap_bytes(DType dtype, uint64_t bits) { return __builtin_bswap64(bits) >> (64 - width_of(dtype)); }

/// A 16-bit IEEE format.
struct HalfFormat {
  static constexpr uint64_t kSign = 0x8000;

  explicit HalfFormat(DType dtype)
      : fraction_bits(dtype == DType::Float16 ? 10 : 7),
        min_exponent(dtype == DType::Float16 ? -14 : -126),
        one(uint64_t{1} << fraction_bits),
        infinity(kSign - one) {}

  double decode(uint64_t bits) const {
    const uint64_t magnitude = bits & ~kSign;
    const int steps = std::max(static_cast<int>(magnitude >> fraction_bits) - 1, 0);
    double value = std::ldexp(static_cast<double>(magnitude - steps * one), min_exponent + steps - fraction_bits);
    if (magnitude >= infinity) value = magnitude == infinity ? std::numeric_limits<double>::infinity() : std::nan("");
    return (bits & kSign) != 0 ? -value : value;
  }

  uint64_t encode(double value) const {
    const uint64_t sign = std::signbit(value) ? kSign : 0;
    if (!std::isfinite(value)) return sign | infinity | (std::isnan(value) ? one / 2 : 0);
    const int exponent = std::max(std::ilogb(value), min_exponent);
    // A significand that rounds up to two carries into the exponent, as it should.
    const auto significand =
        static_cast<uint64_t>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
    return sign | std::min((exponent - min_exponent) * one + significand, infinity);
  }

  int fraction_bits;
  int min_exponent;
  uint64_t one;
  uint64_t infinity;
};

template <class Integer>
Number from_integer(DType dtype, Integer value) {
  // Going through double would round twice.
  if (dtype == DType::Float32) return {dtype, std::bit_cast<uint32_t>(static_cast<float>(value))};
  if (is_integer(dtype)) return {dtype, static_cast<uint64_t>(value) & all_ones(dtype)};
  return Number::from_double(dtype, static_cast<double>(value));
}

}  // namespace

Number Number::from_double(DType dtype, double value) {
  if (dtype == DType::Bool) return {dtype, value != 0 ? 1U : 0U};
  if (dtype == DType::Float64) return {dtype, std::bit_cast<uint64_t>(value)};
  if (dtype == DType::Float32) return {dtype, std::bit_cast<uint32_t>(static_cast<float>(value))};
  if (is_half(dtype)) return {dtype, HalfFormat(dtype).encode(value)};
  if (std::isnan(value)) return {dtype, 0};
  if (value <= lowest(dtype).as_double()) return lowest(dtype);
  if (value >= highest(dtype).as_double()) return highest(dtype);
  return {dtype, (value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value)) : static_cast<uint64_t>(value)) &
                     all_ones(dtype)};
}

Number Number::from_signed(DType dtype, int64_t value) { return from_integer(dtype, value); }
Number Number::from_unsigned(DType dtype, uint64_t value) { return from_integer(dtype, value); }

Number number_of(const Scalar& scalar) {
  return std::visit([](auto value) { return Number{dtype_of<decltype(value)>(), std::bit_cast<uint64_t>(value)}; },
                    scalar);
}

Number Number::lowest(DType dtype) {
  if (is_float(dtype)) return from_double(dtype, -std::numeric_limits<double>::infinity());
  return {dtype, is_signed(dtype) ? all_ones(dtype) / 2 + 1 : 0};
}

Number Number::highest(DType dtype) {
  if (is_float(dtype)) return from_double(dtype, std::numeric_limits<double>::infinity());
  if (dtype == DType::Bool) return {dtype, 1};
  return {dtype, is_signed(dtype) ? all_ones(dtype) / 2 : all_ones(dtype)};
}

Number Number::load(DType dtype, const void* address, bool byte_swapped) {
  uint64_t bits = 0;
  std::memcpy(&bits, address, bytes_of(dtype));
  if (dtype == DType::Bool) return {dtype, bits != 0 ? 1U : 0U};
  return {dtype, byte_swapped ? swap_bytes(dtype, bits) : bits};
}

void Number::store(void* address, bool byte_swapped) const {
  const uint64_t stored = byte_swapped ? swap_bytes(dtype, bits) : bits;
  std::memcpy(address, &stored, bytes_of(dtype));
}

Number Number::cast(DType to) const {
  if (is_float(dtype)) return from_double(to, as_double());
  return is_signed(dtype) ? from_signed(to, as_signed()) : from_unsigned(to, bits);
}

double Number::as_double() const {
  if (dtype == DType::Float64) return std::bit_cast<double>(bits);
  if (dtype == DType::Float32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (is_half(dtype)) return HalfFormat(dtype).decode(bits);
  return is_signed(dtype) ? static_cast<double>(as_signed()) : static_cast<double>(bits);
}

int64_t Number::as_signed() const {
  const int spare = 64 - width_of(dtype);
  return static_cast<int64_t>(bits << spare) >> spare;
}

std::string Number::to_string() const {
  if (is_float(dtype)) return fmt::format("{}", as_double());
  return is_signed(dtype) ? std::to_string(as_signed()) : std::to_string(bits);
}

}  // namespace tilefold

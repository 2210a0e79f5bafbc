#pragma once

#include <algorithm>
#include <array>
#include <cstring>

#include "backend/ascend/sim/lanes.h"
#include "scalar/number.h"

namespace tilefold::ascend::lanes {

inline DType dtype_of(ascend_sim::Type type) {
  constexpr std::array kByType = {DType::UInt8,   DType::Int8,     DType::UInt16, DType::Int16,
                                  DType::UInt32,  DType::Int32,    DType::UInt64, DType::Int64,
                                  DType::Float16, DType::BFloat16, DType::Float32};
  return kByType[static_cast<size_t>(type)];
}

/// One lane's bits, and the worst *poison* of its bytes: a mark that says why a byte is undefined.
struct Lane {
  uint64_t bits = 0;
  Poison poison = Poison::None;
};

/// Calls `body` with the number of bytes as a constant, which makes reading and writing a lane single instructions.
template <class Body>
void with_width(int64_t bytes, const Body& body) {
  if (bytes == 4) return body(std::integral_constant<int, 4>());
  if (bytes == 2) return body(std::integral_constant<int, 2>());
  bytes == 1 ? body(std::integral_constant<int, 1>()) : body(std::integral_constant<int, 8>());
}

inline Lane lane_at(const Register& source, int byte, int bytes) {
  Lane lane;
  std::memcpy(&lane.bits, source.bytes + byte, bytes);
  uint64_t poison = 0;
  std::memcpy(&poison, source.poison + byte, bytes);
  if (poison != 0) lane.poison = *std::max_element(source.poison + byte, source.poison + byte + bytes);
  return lane;
}

inline void set_lane(Register& target, int byte, int bytes, Lane lane) {
  std::memcpy(target.bytes + byte, &lane.bits, bytes);
  std::memset(target.poison + byte, static_cast<int>(lane.poison), bytes);
}

inline Lane operand_at(const Register* source, const Lanes& lanes, int byte, int bytes) {
  return source != nullptr ? lane_at(*source, byte, bytes) : Lane{lanes.scalar};
}

inline Lane mask_at(const Lanes& lanes, int byte) {
  return lanes.mask != nullptr ? lane_at(*lanes.mask, byte, 1) : Lane{1};
}

/// Sets each active lane to what `value(byte, bytes)` gives, and clears the others unless they merge.
template <class Value>
void fill_lanes(const Lanes& lanes, int64_t width, const Value& value) {
  Register result = *lanes.target;
  with_width(width, [&](auto bytes) {
    for (int byte = 0; byte < kVectorBytes; byte += bytes) {
      const Lane active = mask_at(lanes, byte);
      Lane lane = lanes.merges ? lane_at(result, byte, bytes) : Lane();
      if (active.bits != 0) lane = value(byte, bytes);
      set_lane(result, byte, bytes, {lane.bits, std::max(lane.poison, active.poison)});
    }
  });
  *lanes.target = result;
}

inline double real_of(DType dtype, uint64_t bits) {
  return dtype == DType::Float32 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : Number{dtype, bits}.as_double();
}

inline uint64_t bits_of_real(DType dtype, double value) {
  return dtype == DType::Float32 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                                 : Number::from_double(dtype, value).bits;
}

double rounded(double value, ascend_sim::Round round);

}  // namespace tilefold::ascend::lanes

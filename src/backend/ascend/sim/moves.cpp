#include <cmath>

#include "backend/ascend/sim/elements.h"
#include "scalar/promotion.h"

namespace tilefold::ascend::lanes {
namespace {

/// The neighbour of `value` in a float dtype, or the value itself if the dtype holds it.
double rounded_to(DType dtype, double value, ascend_sim::Round round) {
  if (!std::isfinite(value) || value == 0) return value;
  const int half_digits = dtype == DType::Float16 ? 10 : 7;
  const int digits = dtype == DType::Float32 ? 23 : half_digits;
  const int exponent = std::max(std::ilogb(value), dtype == DType::Float16 ? -14 : -126) - digits;
  return std::ldexp(rounded(std::ldexp(value, -exponent), round), exponent);
}

uint64_t converted(Number x, DType to, ascend_sim::Round round, bool saturates) {
  if (is_float(to)) {
    const uint64_t bits = bits_of_real(to, rounded_to(to, x.as_double(), round));
    if (!saturates || std::isfinite(real_of(to, bits))) return bits;
    // The largest finite number lies just below infinity.
    return std::isnan(x.as_double()) ? 0 : bits - 1;
  }
  const double value = rounded(x.as_double(), round);
  if (saturates || !std::isfinite(value)) return Number::from_double(to, value).bits;
  return (is_float(x.dtype) ? Number::from_double(DType::Int64, value) : x).cast(to).bits;
}

}  // namespace

void make_mask(Register& mask, int lane_bytes, uint32_t count, int step) {
  mask = Register();
  std::ranges::fill(mask.poison, Poison::None);
  for (uint32_t lane = 0; lane < count && lane * lane_bytes < kVectorBytes; lane += step)
    mask.bytes[lane * lane_bytes] = 1;
}

void select(const Lanes& lanes) {
  Lanes every = lanes;
  every.mask = nullptr;
  fill_lanes(every, bytes_of(dtype_of(lanes.type)), [&](int byte, int bytes) {
    const Lane choice = mask_at(lanes, byte);
    const Lane lane = lane_at(choice.bits != 0 ? *lanes.first : *lanes.second, byte, bytes);
    return Lane{lane.bits, std::max(lane.poison, choice.poison)};
  });
}

void broadcast(const Lanes& lanes, bool is_highest) {
  fill_lanes(lanes, bytes_of(dtype_of(lanes.type)),
             [&](int, int bytes) { return lane_at(*lanes.first, is_highest ? kVectorBytes - bytes : 0, bytes); });
}

void gather(const Lanes& lanes) {
  fill_lanes(lanes, bytes_of(dtype_of(lanes.type)), [&](int byte, int bytes) {
    const Lane index = lane_at(*lanes.second, byte, bytes);
    if (index.poison != Poison::None) return index;
    return index.bits * bytes < kVectorBytes ? lane_at(*lanes.first, static_cast<int>(index.bits) * bytes, bytes)
                                             : Lane{0, Poison::Beyond};
  });
}

void interleave(const Lanes& lanes, Register& upper, bool is_inverse) {
  const auto bytes = static_cast<int>(bytes_of(dtype_of(lanes.type)));
  const int count = kVectorBytes / bytes;
  const std::array sources = {*lanes.first, *lanes.second};
  const std::array targets = {lanes.target, &upper};
  for (int mixed = 0; mixed < 2 * count; ++mixed) {
    const int sorted = mixed % 2 * count + mixed / 2;
    const int from = is_inverse ? mixed : sorted;
    const int to = is_inverse ? sorted : mixed;
    set_lane(*targets[to / count], to % count * bytes, bytes,
             lane_at(sources[from / count], from % count * bytes, bytes));
  }
}

void cast(const Lanes& lanes, ascend_sim::Type from, int part, bool saturates) {
  const DType source = dtype_of(from);
  const DType to = dtype_of(lanes.type);
  const auto from_bytes = static_cast<int>(bytes_of(source));
  const auto to_bytes = static_cast<int>(bytes_of(to));
  Lanes every = lanes;
  every.mask = nullptr;
  fill_lanes(every, std::max(from_bytes, to_bytes), [&](int byte, int) {
    // The mask selects among the source's elements.
    const int at = byte + (from_bytes < to_bytes ? part * from_bytes : 0);
    const Lane active = mask_at(lanes, at);
    if (active.bits == 0) return active;
    const Lane x = lane_at(*lanes.first, at, from_bytes);
    const int shift = to_bytes < from_bytes ? 8 * part * to_bytes : 0;
    return Lane{converted({source, x.bits}, to, lanes.round, saturates) << shift, std::max(x.poison, active.poison)};
  });
}

}  // namespace tilefold::ascend::lanes

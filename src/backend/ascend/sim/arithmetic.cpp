#include <cmath>
#include <vector>

#include "backend/ascend/sim/elements.h"
#include "scalar/promotion.h"

namespace tilefold::ascend::lanes {
namespace {

using ascend_sim::Comparison;
using ascend_sim::Operation;
using ascend_sim::Reduction;

/// Positive zero counts as the larger, and a NaN wins.
double larger(double a, double b) { return a > b || std::isnan(a) || (a == b && !std::signbit(a)) ? a : b; }

double on_reals(Operation operation, double a, double b, double target, ascend_sim::Round round) {
  // Products of float32 are exact in float64, but their sum would round twice.
  const auto fused = [](double x, double y, double z) {
    return std::fma(static_cast<float>(x), static_cast<float>(y), static_cast<float>(z));
  };
  switch (operation) {
    case Operation::Add: return a + b;
    case Operation::Sub: return a - b;
    case Operation::Mul: return a * b;
    case Operation::Div: return a / b;
    case Operation::Max: return larger(a, b);
    case Operation::Min: return -larger(-a, -b);
    case Operation::AbsSub: return std::abs(a - b);
    case Operation::ExpSub: return std::exp(a - b);
    case Operation::MulAddDst: return fused(a, b, target);
    case Operation::MulDstAdd: return fused(target, a, b);
    case Operation::Abs: return std::abs(a);
    case Operation::Neg: return -a;
    case Operation::Relu: return larger(a, 0);
    case Operation::Exp: return std::exp(a);
    case Operation::Ln: return std::log(a);
    case Operation::Log2: return std::log2(a);
    case Operation::Log10: return std::log10(a);
    case Operation::Sqrt: return std::sqrt(a);
    case Operation::Truncate: return rounded(a, round);
    default: unreachable();
  }
}

bool is_less(DType dtype, uint64_t a, uint64_t b) {
  return is_signed(dtype) ? Number{dtype, a}.as_signed() < Number{dtype, b}.as_signed() : a < b;
}

uint64_t on_integers(Operation operation, DType dtype, uint64_t a, uint64_t b, uint64_t target) {
  const auto with_sign = [&](uint64_t bits) { return Number{dtype, bits}.as_signed(); };
  const bool is_negative = is_less(dtype, a, 0);
  switch (operation) {
    case Operation::Add: return a + b;
    case Operation::Sub: return a - b;
    case Operation::Mul: return a * b;
    case Operation::Div:
      // The documents give no result for a divisor of 0, so this is one that nothing could rely on.
      if (b == 0) return 0x5A5A5A5A5A5A5A5A;
      if (!is_signed(dtype)) return a / b;
      return with_sign(b) == -1 ? -a : with_sign(a) / with_sign(b);
    case Operation::Max: return is_less(dtype, a, b) ? b : a;
    case Operation::Min: return is_less(dtype, a, b) ? a : b;
    case Operation::And: return a & b;
    case Operation::Or: return a | b;
    case Operation::Xor: return a ^ b;
    case Operation::ShiftLeft: return b < 64 ? a << b : 0;
    case Operation::ShiftRight:
      if (is_signed(dtype)) return with_sign(a) >> std::min<uint64_t>(b, 63);
      return b < 64 ? a >> b : 0;
    case Operation::MulAddDst: return a * b + target;
    case Operation::Not: return ~a;
    case Operation::Abs: return is_negative ? -a : a;
    case Operation::Neg: return -a;
    case Operation::Relu: return is_negative ? 0 : a;
    default: unreachable();
  }
}

Lane applied(Operation operation, const Lanes& lanes, DType dtype, Lane a, Lane b, Lane target = {}) {
  if (operation == Operation::Move) return a;
  const Poison poison = std::max({a.poison, b.poison, target.poison});
  if (!is_float(dtype)) {
    const uint64_t ones = ~uint64_t{0} >> (64 - 8 * bytes_of(dtype));
    return {on_integers(operation, dtype, a.bits, b.bits, target.bits) & ones, poison};
  }
  const double least_normal = dtype == DType::Float16 ? 0x1p-14 : 0x1p-126;
  const auto flushed = [&](double x) { return lanes.flushes_subnormals && std::abs(x) < least_normal ? x * 0 : x; };
  const double result = on_reals(operation, flushed(real_of(dtype, a.bits)), flushed(real_of(dtype, b.bits)),
                                 real_of(dtype, target.bits), lanes.round);
  return {bits_of_real(dtype, flushed(result)), poison};
}

bool holds(Comparison comparison, DType dtype, uint64_t a, uint64_t b) {
  const bool is_real = is_float(dtype);
  const auto less = [&](uint64_t x, uint64_t y) {
    return is_real ? real_of(dtype, x) < real_of(dtype, y) : is_less(dtype, x, y);
  };
  const bool is_equal = is_real ? real_of(dtype, a) == real_of(dtype, b) : a == b;
  switch (comparison) {
    case Comparison::Lt: return less(a, b);
    case Comparison::Gt: return less(b, a);
    case Comparison::Eq: return is_equal;
    case Comparison::Le: return is_equal || less(a, b);
    case Comparison::Ge: return is_equal || less(b, a);
    case Comparison::Ne: return !is_equal;
  }
  unreachable();
}

/// The lanes of one run, with the identity in place of each inactive one.
std::vector<Lane> run_of(const Lanes& lanes, int first, int run_bytes, uint64_t identity) {
  const auto bytes = static_cast<int>(bytes_of(dtype_of(lanes.type)));
  std::vector<Lane> run;
  for (int byte = first; byte < first + run_bytes; byte += bytes) {
    const Lane active = mask_at(lanes, byte);
    const Lane lane = active.bits != 0 ? lane_at(*lanes.first, byte, bytes) : Lane{identity};
    run.push_back({lane.bits, std::max(lane.poison, active.poison)});
  }
  return run;
}

}  // namespace

double rounded(double value, ascend_sim::Round round) {
  switch (round) {
    case ascend_sim::Round::Nearest: return std::nearbyint(value);
    case ascend_sim::Round::Floor: return std::floor(value);
    case ascend_sim::Round::Ceil: return std::ceil(value);
    case ascend_sim::Round::Away: return std::round(value);
    case ascend_sim::Round::Trunc: return std::trunc(value);
  }
  unreachable();
}

void compute(Operation operation, const Lanes& lanes) {
  const DType dtype = dtype_of(lanes.type);
  const bool reads_target = operation == Operation::MulAddDst || operation == Operation::MulDstAdd;
  fill_lanes(lanes, bytes_of(dtype), [&](int byte, int bytes) {
    return applied(operation, lanes, dtype, operand_at(lanes.first, lanes, byte, bytes),
                   operand_at(lanes.second, lanes, byte, bytes),
                   reads_target ? lane_at(*lanes.target, byte, bytes) : Lane());
  });
}

void compare(Comparison comparison, const Lanes& lanes) {
  const DType dtype = dtype_of(lanes.type);
  fill_lanes(lanes, bytes_of(dtype), [&](int byte, int bytes) {
    const Lane a = lane_at(*lanes.first, byte, bytes);
    const Lane b = operand_at(lanes.second, lanes, byte, bytes);
    return Lane{holds(comparison, dtype, a.bits, b.bits) ? 1U : 0U, std::max(a.poison, b.poison)};
  });
}

void count_up(const Lanes& lanes) {
  const DType dtype = dtype_of(lanes.type);
  fill_lanes(lanes, bytes_of(dtype), [&](int byte, int bytes) {
    return applied(Operation::Add, lanes, dtype, {lanes.scalar}, {Number::from_signed(dtype, byte / bytes).bits});
  });
}

void reduce(Reduction reduction, const Lanes& lanes, int run_bytes) {
  const DType dtype = dtype_of(lanes.type);
  const auto bytes = static_cast<int>(bytes_of(dtype));
  const auto kind = static_cast<size_t>(reduction);
  const Operation operation = std::array{Operation::Add, Operation::Max, Operation::Min}[kind];
  const uint64_t identity = std::array{uint64_t{0}, Number::lowest(dtype).bits, Number::highest(dtype).bits}[kind];
  Register result;
  std::ranges::fill(result.poison, Poison::None);
  for (int first = 0; first < kVectorBytes; first += run_bytes) {
    const std::vector<Lane> run = run_of(lanes, first, run_bytes, identity);
    std::vector<Lane> tree = run;
    for (size_t count = tree.size() / 2; count > 0; count /= 2) {
      for (size_t i = 0; i < count; ++i) tree[i] = applied(operation, lanes, dtype, tree[2 * i], tree[2 * i + 1]);
    }
    set_lane(result, first / run_bytes * bytes, bytes, tree[0]);
    if (reduction == Reduction::Sum || run_bytes < kVectorBytes) continue;
    // The next lane gets the index of the first extreme, or of the first NaN.
    const auto found = std::ranges::find_if(run, [&](Lane lane) {
      return holds(Comparison::Eq, dtype, lane.bits, tree[0].bits) ||
             holds(Comparison::Ne, dtype, lane.bits, lane.bits);
    });
    set_lane(result, bytes, bytes, {static_cast<uint64_t>(found - run.begin()), tree[0].poison});
  }
  *lanes.target = result;
}

}  // namespace tilefold::ascend::lanes

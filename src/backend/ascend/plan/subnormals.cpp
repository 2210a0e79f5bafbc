#include "backend/ascend/plan/subnormals.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "scalar/builder.h"

namespace tilefold {
namespace {

constexpr double kLeastNormal = 0x1p-126;

/// Bounds on the magnitude of a float32, where it is finite and not zero.
struct Magnitudes {
  bool may_be_subnormal() const { return low < kLeastNormal; }

  double low = 0x1p-149;
  double high = 0x1p128;
};

/// What is known of each instruction's value, and of how much error in it can matter.
class RangeAnalysis {
 public:
  explicit RangeAnalysis(const Function& function)
      : all_(function.instructions), tolerances_(all_.size(), std::numeric_limits<double>::infinity()) {
    for (const Instruction& instruction : all_) {
      const Magnitudes found = instruction.dtype == DType::Float32 ? magnitudes_of(instruction) : Magnitudes();
      magnitudes_.push_back({std::max(found.low, Magnitudes().low), std::min(found.high, Magnitudes().high)});
    }
    for (const int result : function.results) tolerances_[result] = 0;
    for (size_t at = all_.size(); at-- > 0;) {
      const std::span<const int> operands = all_[at].operands();
      for (size_t i = 0; i < operands.size(); ++i)
        tolerances_[operands[i]] = std::min(tolerances_[operands[i]], tolerance_of_operand(at, i));
    }
  }

  const Magnitudes& magnitudes(int at) const { return magnitudes_[at]; }
  /// An absolute error up to this changes no result.
  double tolerance(size_t at) const { return tolerances_[at]; }

 private:
  /// 0 unless it is a finite constant.
  double constant_size(int at) const {
    const double size =
        all_[at].op == Op::Constant ? std::abs(Number{all_[at].dtype, all_[at].immediate}.as_double()) : 0;
    return std::isfinite(size) ? size : 0;
  }

  Magnitudes magnitudes_of(const Instruction& instruction) const {
    const std::span<const int> x = instruction.operands();
    if (instruction.op == Op::Constant) {
      const double size = constant_size(static_cast<int>(magnitudes_.size()));
      return size > 0 ? Magnitudes{size, size} : Magnitudes{1, 1};
    }
    if (x.empty()) return {};
    const Magnitudes& a = magnitudes_[x.front()];
    const Magnitudes& b = magnitudes_[x.back()];
    switch (instruction.op) {
      case Op::Cast:
        if (all_[x[0]].dtype == DType::BFloat16) return {};
        return {0x1p-24, 0x1p32};
      case Op::Neg:
      case Op::Abs: return a;
      case Op::Select: return {std::min(magnitudes_[x[1]].low, b.low), std::max(magnitudes_[x[1]].high, b.high)};
      case Op::Mul: return {a.low * b.low / 2, a.high * b.high * 2};
      case Op::Add:
      case Op::Sub:
        // A sum that cancels is a multiple of its operands' last digits.
        return {std::max({std::min(a.low, b.low), constant_size(x[0]), constant_size(x[1])}) * 0x1p-26,
                2 * (a.high + b.high)};
      case Op::Sqrt: return {std::sqrt(a.low) / 2, std::sqrt(a.high) * 2};
      default: return {};
    }
  }

  double tolerance_of_operand(size_t user, size_t operand) const {
    const std::span<const int> x = all_[user].operands();
    const double own = tolerances_[user];
    if (all_[user].op == Op::Cast) return all_[user].dtype == DType::Float16 ? 0x1p-40 : 0;
    if (all_[user].dtype != DType::Float32) return 0;
    switch (all_[user].op) {
      case Op::Neg:
      case Op::Abs:
      case Op::Select: return own;
      case Op::Add:
      case Op::Sub: return std::max(own, constant_size(x[1 - operand]) * 0x1p-40);
      case Op::Mul: return own / magnitudes_[x[1 - operand]].high;
      default: return 0;
    }
  }

  const std::vector<Instruction>& all_;
  std::vector<Magnitudes> magnitudes_;
  std::vector<double> tolerances_;
};

Value guarded_quotient(Value a, Value b, Magnitudes of_a, Magnitudes of_b, double tolerance) {
  if (of_b.may_be_subnormal()) {
    // The dividend overflows only if the quotient would.
    const Value scale = select(abs(b) < 0x1p-64, b.like(0x1p64), b.like(1));
    a = a * scale;
    b = b * scale;
    of_b.low = 0x1p-85;
  }
  const bool may_flush = of_a.may_be_subnormal() || of_a.low / of_b.high < 2 * kLeastNormal;
  if (!may_flush || tolerance >= kLeastNormal / std::min(of_b.low, 1.0)) return a / b;
  const Value raised = a * 0x1p64;
  const Value is_small = abs(raised) < apply(Op::Max, {abs(b), b.like(1)});
  const Value quotient = select(is_small, raised, a) / b;
  return select(is_small, quotient * 0x1p-64, quotient);
}

/// `function(x)`, but where `is_tiny`, `restored(function(raised))`.
Value rescaled(Op function, Value x, Value is_tiny, Value raised, const std::function<Value(Value)>& restored) {
  const Value result = apply(function, {select(is_tiny, raised, x)});
  return select(is_tiny, restored(result), result);
}

std::optional<Value> guarded(const RangeAnalysis& ranges, size_t at, const Instruction& instruction,
                             const Values& values) {
  const Op op = instruction.op;
  const Magnitudes& first = ranges.magnitudes(instruction.operands()[0]);
  const Value& a = values[instruction.slots[0]];
  if (op == Op::Div)
    return guarded_quotient(a, values[instruction.slots[1]], first, ranges.magnitudes(instruction.operands()[1]),
                            ranges.tolerance(at));
  if (op == Op::Exp && first.high > 87 && ranges.tolerance(at) < kLeastNormal)
    return rescaled(op, a, a < -87, a + 32, [](Value y) { return y * std::exp(-32.0); });
  if (op == Op::Sqrt && first.may_be_subnormal())
    return rescaled(op, a, a < kLeastNormal, a * 0x1p64, [](Value y) { return y * 0x1p-32; });
  if (op == Op::Log && first.may_be_subnormal())
    return rescaled(op, a, a < kLeastNormal, a * 0x1p24, [](Value y) { return y - 24 * std::numbers::ln2; });
  return std::nullopt;
}

}  // namespace

Function with_subnormals(const Function& function, Subnormals subnormals) {
  const RangeAnalysis ranges(function);
  return rewritten(function, [&](size_t at, const Values& values) -> std::optional<Value> {
    const Instruction& instruction = function.instructions[at];
    const Value x = values[instruction.slots[0]];
    if (instruction.op == Op::ExpNonpositive) return apply(Op::Exp, {x});
    if (instruction.dtype != DType::Float32 || subnormals != Subnormals::Kept) return {};
    return guarded(ranges, at, instruction, values);
  });
}

}  // namespace tilefold

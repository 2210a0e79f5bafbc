#include "backend/ascend/plan/tensor_operations.h"

#include "scalar/builder.h"
#include "scalar/promotion.h"

namespace tilefold {
namespace {

constexpr int kWordBits = 32;

/// An int32 that is ordered as the integer is. For a uint32 the sum flips the highest bit.
Value ordered(Value x) { return is_signed(x.dtype) ? x : bitcast(x + 0x1p31, DType::Int32); }

Value extreme(Op op, Value a, Value b) {
  const Value found = bitcast(apply(op, {ordered(a), ordered(b)}), a.dtype);
  return is_signed(a.dtype) ? found : found + 0x1p31;
}

Value is_at_most(Value a, Value b) { return apply(Op::Max, {ordered(a), ordered(b)}) == ordered(b); }

Value magnitude(Value x) { return is_signed(x.dtype) ? apply(Op::Max, {x, x.like(0) - x}) : x; }

Value shifted(Op op, Value x, Value bits) {
  for (int step = 1; step < kWordBits; step *= 2) x = select((bits & step) == 0, x, apply(op, {x, x.like(step)}));
  return x;
}

Value as_float(Value unsigned_word) {
  const auto converted = [](Value half) { return cast(bitcast(half, DType::Int32), DType::Float32); };
  return converted(unsigned_word >> 16) * 0x1p16 + converted(unsigned_word & 0xFFFF);
}

/// Two estimates in float32, each a little too small, leave at most one more to add. The first is halved, so that it
/// fits an int32.
Value unsigned_quotient(Value a, Value b) {
  constexpr double kCaution = 1 - 0x1p-20;
  const auto estimate = [&](Value rest, double scale) {
    return bitcast(cast(as_float(rest) / as_float(b) * (kCaution * scale), DType::Int32), DType::UInt32);
  };
  Value quotient = estimate(a, 0.5) << 1;
  quotient = quotient + estimate(a - quotient * b, 1);
  return select(is_at_most(b, a - quotient * b), quotient + 1, quotient);
}

Value quotient_of(Value a, Value b) {
  if (!is_signed(a.dtype)) return unsigned_quotient(a, b);
  const Value size = unsigned_quotient(bitcast(magnitude(a), DType::UInt32), bitcast(magnitude(b), DType::UInt32));
  return select((a >> (kWordBits - 1)) == (b >> (kWordBits - 1)), bitcast(size, a.dtype),
                a.like(0) - bitcast(size, a.dtype));
}

class Speller {
 public:
  std::optional<Value> respelled(const Instruction& instruction, const Values& values) {
    const Value a = values[instruction.slots[0]];
    const Value b = values[instruction.slots[1]];
    if (instruction.op == Op::Select) return selected(a, b, values[instruction.slots[2]]);
    if (is_integer(a.dtype)) return on_integers(instruction.op, a, b);
    if (a.dtype != DType::Bool) return instruction.op == Op::Neg ? std::optional(a * -1) : std::nullopt;
    if (instruction.op == Op::Not) return negated(a);
    return instruction.op == Op::Xor ? std::optional((a | b) & ~(a & b)) : std::nullopt;
  }

 private:
  std::optional<Value> on_integers(Op op, Value a, Value b) {
    switch (op) {
      case Op::Ne: return negated(a == b);
      case Op::Lt: return negated(is_at_most(b, a));
      case Op::Le: return is_at_most(a, b);
      case Op::Max:
      case Op::Min: return extreme(op, a, b);
      case Op::Abs: return magnitude(a);
      case Op::Xor: return (a | b) - (a & b);
      case Op::Div: return quotient_of(a, b);
      case Op::ShiftLeft:
      case Op::ShiftRight: return b.constant() ? std::nullopt : std::optional(shifted(op, a, b));
      default: return std::nullopt;
    }
  }

  Value negated(Value flag) {
    if (const auto known = opposites_.find(flag.id); known != opposites_.end()) return known->second;
    const Value opposite = ~flag;
    opposites_.emplace(opposite.id, flag);
    return opposite;
  }

  Value selected(Value condition, Value a, Value b) {
    if (a.dtype == DType::Bool) return (condition & a) | (negated(condition) & b);
    const auto known = opposites_.find(condition.id);
    return known != opposites_.end() ? select(known->second, b, a) : select(condition, a, b);
  }

  std::map<int, Value> opposites_;  ///< For each Not, its operand. A Select on one swaps its choices instead.
};

}  // namespace

Function in_tensor_operations(const Function& function) {
  Speller speller;
  return rewritten(
      function, [&](size_t at, const Values& values) { return speller.respelled(function.instructions[at], values); });
}

}  // namespace tilefold

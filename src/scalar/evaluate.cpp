#include "scalar/evaluate.h"

#include <cmath>
#include <numeric>

#include "scalar/maths.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/small_vector.h"

namespace tilefold {
namespace {

bool is_nan(Number x) { return is_float(x.dtype) && std::isnan(x.as_double()); }

bool equal(Number a, Number b) { return is_float(a.dtype) ? a.as_double() == b.as_double() : a.bits == b.bits; }

bool less(Number a, Number b) {
  if (is_float(a.dtype)) return a.as_double() < b.as_double();
  return is_signed(a.dtype) ? a.as_signed() < b.as_signed() : a.bits < b.bits;
}

Number truth(bool value) { return {DType::Bool, value ? 1U : 0U}; }

/// Computes in float64, and rounds to the operands' dtype. For + - * / and sqrt that equals float32 arithmetic, because
/// float64 has over twice as many digits.
template <class Arithmetic>
Number compute(Number a, Number b, Arithmetic arithmetic) {
  if (is_float(a.dtype)) return Number::from_double(a.dtype, arithmetic(a.as_double(), b.as_double()));
  return Number::from_unsigned(a.dtype, arithmetic(a.bits, b.bits));
}

Number divide(Op op, Number a, Number b) {
  const DType dtype = a.dtype;
  const bool is_quotient = op == Op::Div;
  if (is_float(dtype)) {
    return Number::from_double(dtype,
                               is_quotient ? a.as_double() / b.as_double() : std::fmod(a.as_double(), b.as_double()));
  }
  if (b.bits == 0) return b;
  if (!is_signed(dtype)) return {dtype, is_quotient ? a.bits / b.bits : a.bits % b.bits};
  if (b.as_signed() == -1) return Number::from_unsigned(dtype, is_quotient ? -a.bits : 0);
  return Number::from_signed(dtype, is_quotient ? a.as_signed() / b.as_signed() : a.as_signed() % b.as_signed());
}

Number multiply_add(Number a, Number b, Number c) {
  if (a.dtype == DType::Float64)
    return Number::from_double(a.dtype, std::fma(a.as_double(), b.as_double(), c.as_double()));
  const auto narrow = [](Number x) { return static_cast<float>(x.as_double()); };
  return Number::from_double(a.dtype, std::fma(narrow(a), narrow(b), narrow(c)));
}

Number load(DType dtype, Number address) {
  return Number::load(dtype, reinterpret_cast<const std::byte*>(address.bits), false);  // NOLINT(*-int-to-ptr)
}

Number run_expansion(const Expansion& expansion, std::span<const Number> arguments) {
  const Function& usual = expansion.usual;
  SmallVector<Number, 128> values(std::ssize(usual.instructions));
  evaluate_all(usual, arguments, {values.data(), usual.instructions.size()});
  const bool is_rare = expansion.rare && values[usual.results[1]].bits != 0;
  return is_rare ? first_result(*expansion.rare, arguments) : values[usual.results[0]];
}

}  // namespace

Number evaluate(const Instruction& instruction, const std::array<Number, 3>& operands) {
  const DType dtype = instruction.dtype;
  const auto& [a, b, c] = operands;
  switch (instruction.op) {
    case Op::Param: break;
    case Op::Constant: return {dtype, instruction.immediate};
    case Op::Cast: return a.cast(dtype);
    case Op::Bitcast: return {dtype, a.bits};
    case Op::Add: return compute(a, b, [](auto x, auto y) { return x + y; });
    case Op::Sub: return compute(a, b, [](auto x, auto y) { return x - y; });
    case Op::Mul: return compute(a, b, [](auto x, auto y) { return x * y; });
    case Op::Div:
    case Op::Rem: return divide(instruction.op, a, b);
    case Op::Fma: return multiply_add(a, b, c);
    case Op::Max: return is_nan(a) || less(b, a) ? a : b;
    case Op::Min: return is_nan(a) || less(a, b) ? a : b;
    case Op::MaxNum: return is_nan(a) || less(a, b) ? b : a;
    case Op::MinNum: return is_nan(a) || less(b, a) ? b : a;
    case Op::Neg: return compute(a, a, [](auto x, auto) { return -x; });
    case Op::Abs: return Number::from_double(dtype, std::abs(a.as_double()));
    case Op::Sqrt: return Number::from_double(dtype, std::sqrt(a.as_double()));
    case Op::Floor: return Number::from_double(dtype, std::floor(a.as_double()));
    case Op::Ceil: return Number::from_double(dtype, std::ceil(a.as_double()));
    case Op::Trunc: return Number::from_double(dtype, std::trunc(a.as_double()));
    case Op::Round: return Number::from_double(dtype, std::nearbyint(a.as_double()));
    case Op::And: return {dtype, a.bits & b.bits};
    case Op::Or: return {dtype, a.bits | b.bits};
    case Op::Xor: return {dtype, a.bits ^ b.bits};
    case Op::Not: return dtype == DType::Bool ? truth(a.bits == 0) : Number::from_unsigned(dtype, ~a.bits);
    case Op::ShiftLeft: return Number::from_unsigned(dtype, a.bits << b.bits);
    case Op::ShiftRight:
      return is_signed(dtype) ? Number::from_signed(dtype, a.as_signed() >> b.bits) : Number{dtype, a.bits >> b.bits};
    case Op::Eq: return truth(equal(a, b));
    case Op::Ne: return truth(!equal(a, b));
    case Op::Lt: return truth(less(a, b));
    case Op::Le: return truth(less(a, b) || equal(a, b));
    case Op::Select: return a.bits != 0 ? b : c;
    case Op::Fmod:
    case Op::Exp:
    case Op::Exp2:
    case Op::Expm1:
    case Op::Log:
    case Op::Log2:
    case Op::Log10:
    case Op::Log1p:
    case Op::Pow:
    case Op::Sin:
    case Op::Cos:
    case Op::Tanh:
    case Op::Erf:
    case Op::Sigmoid:
    case Op::ExpNonpositive: return run_expansion(expansion_of(instruction.op, dtype), operands);
    case Op::Gcd: return {dtype, std::gcd(a.bits, b.bits)};
    case Op::Load: return load(dtype, a.bits - b.bits <= c.bits - b.bits ? a : b);
  }
  unreachable();
}

void evaluate_all(const Function& function, std::span<const Number> arguments, std::span<Number> values) {
  for (size_t at = 0; at < values.size(); ++at) {
    const Instruction& instruction = function.instructions[at];
    const auto& [a, b, c] = instruction.slots;
    values[at] = instruction.op == Op::Param ? arguments[instruction.immediate]
                                             : evaluate(instruction, {values[a], values[b], values[c]});
  }
}

Number first_result(const Function& function, std::span<const Number> arguments) {
  SmallVector<Number, 32> values(std::ssize(function.instructions));
  evaluate_all(function, arguments, {values.data(), function.instructions.size()});
  return values[function.results[0]];
}

Numbers evaluate(const Function& function, std::span<const Number> arguments) {
  Numbers values(function.instructions.size());
  evaluate_all(function, arguments, values);
  Numbers results;
  results.reserve(function.results.size());
  for (const int result : function.results) results.push_back(values[result]);
  return results;
}

}  // namespace tilefold

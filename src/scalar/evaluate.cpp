#include "scalar/evaluate.h"

#include <cmath>

#include "scalar/promotion.h"
#include "support/fail.h"

namespace tilefold {
namespace {

bool is_nan(Number x) { return is_float(x.dtype) && std::isnan(x.as_double()); }

bool equal(Number a, Number b) { return is_float(a.dtype) ? a.as_double() == b.as_double() : a.bits == b.bits; }

bool less(Number a, Number b) {
  if (is_float(a.dtype)) return a.as_double() < b.as_double();
  return is_signed(a.dtype) ? a.as_signed() < b.as_signed() : a.bits < b.bits;
}

Number truth(bool value) { return {DType::Bool, value ? 1U : 0U}; }

/// float64 has over twice float32's digits, so rounding its + - * / and sqrt again is exact float32 arithmetic.
template <class Arithmetic>
Number compute(Number a, Number b, Arithmetic arithmetic) {
  if (is_float(a.dtype)) return Number::from_double(a.dtype, arithmetic(a.as_double(), b.as_double()));
  return Number::from_unsigned(a.dtype, arithmetic(a.bits, b.bits));
}

Number execute(const Instruction& instruction, const Numbers& values, std::span<const Number> arguments) {
  const DType dtype = instruction.dtype;
  const Number a = values[instruction.slots[0]];
  const Number b = values[instruction.slots[1]];
  switch (instruction.op) {
    case Op::Param: return arguments[instruction.immediate];
    case Op::Constant: return {dtype, instruction.immediate};
    case Op::Cast: return a.cast(dtype);
    case Op::Bitcast: return {dtype, a.bits};
    case Op::Add: return compute(a, b, [](auto x, auto y) { return x + y; });
    case Op::Sub: return compute(a, b, [](auto x, auto y) { return x - y; });
    case Op::Mul: return compute(a, b, [](auto x, auto y) { return x * y; });
    case Op::Div: return Number::from_double(dtype, a.as_double() / b.as_double());
    case Op::Max: return is_nan(a) || less(b, a) ? a : b;
    case Op::Min: return is_nan(a) || less(a, b) ? a : b;
    case Op::MaxNum: return is_nan(a) || less(a, b) ? b : a;
    case Op::MinNum: return is_nan(a) || less(b, a) ? b : a;
    case Op::Abs: return Number::from_double(dtype, std::abs(a.as_double()));
    case Op::Sqrt: return Number::from_double(dtype, std::sqrt(a.as_double()));
    case Op::And: return {dtype, a.bits & b.bits};
    case Op::Or: return {dtype, a.bits | b.bits};
    case Op::Not: return dtype == DType::Bool ? truth(a.bits == 0) : Number::from_unsigned(dtype, ~a.bits);
    case Op::ShiftLeft: return Number::from_unsigned(dtype, a.bits << b.bits);
    case Op::ShiftRight: return {dtype, a.bits >> b.bits};
    case Op::Eq: return truth(equal(a, b));
    case Op::Ne: return truth(!equal(a, b));
    case Op::Lt: return truth(less(a, b));
    case Op::Le: return truth(less(a, b) || equal(a, b));
    case Op::Select: return a.bits != 0 ? b : values[instruction.slots[2]];
  }
  unreachable();
}

}  // namespace

Numbers evaluate(const Function& function, std::span<const Number> arguments) {
  Numbers values(function.instructions.size());
  for (size_t at = 0; at < values.size(); ++at) values[at] = execute(function.instructions[at], values, arguments);
  Numbers results;
  results.reserve(function.results.size());
  for (const int result : function.results) results.push_back(values[result]);
  return results;
}

}  // namespace tilefold

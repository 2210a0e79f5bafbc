#include "algebra/unbounded.h"

#include <algorithm>

#include "algebra/passes.h"
#include "scalar/evaluate.h"
#include "scalar/float_parts.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

/// Zero has an exponent below every other, so that it never decides how a sum is aligned.
constexpr double kExponentOfZero = -0x1p60;

/// An Unbounded that is known to have an exponent.
struct Parts {
  Value significand;
  Value exponent;
};

DType signed_bits(DType dtype) { return integer_dtype(true, bytes_of(dtype)); }

/// For an exponent in the range of normal numbers.
Value power_of_two(Value exponent, DType dtype) {
  return bitcast((cast(exponent, signed_bits(dtype)) + exponent_bias(dtype)) << fraction_bits(dtype), dtype);
}

/// Moves the exponent of `x` into `exponent`. It scales by a multiplication, which leaves zero, infinity and NaN alone.
Parts normalised(Value x, Value exponent) {
  const int bias = exponent_bias(x.dtype);
  const Value field = bitcast(bits_of(abs(x)) >> fraction_bits(x.dtype), signed_bits(x.dtype));
  const Value own = at_most(field, 2 * bias - 1) - bias;
  return {x * power_of_two(-own, x.dtype),
          select(x == 0, exponent.like(kExponentOfZero), exponent + cast(own, DType::Int64))};
}

Parts parts_of(const Unbounded& x) {
  if (x.exponent) return {x.value, *x.exponent};
  return parts_of(unbounded(x.value, x.value.builder->constant({DType::Int64, 0})));
}

/// The significand of `x`, rescaled to a larger exponent. The shift is capped: far below the last digit of a product,
/// only the sign of `x` can affect the rounding.
Value aligned(const Parts& x, Value exponent) {
  const DType dtype = x.significand.dtype;
  return x.significand * power_of_two(at_least(x.exponent - exponent, -2 * fraction_bits(dtype) - 8), dtype);
}

Value larger(Value a, Value b) { return select(a < b, b, a); }

Parts sum_of(Op op, const Parts& a, const Parts& b) {
  const Value exponent = larger(a.exponent, b.exponent);
  return normalised(apply(op, {aligned(a, exponent), aligned(b, exponent)}), exponent);
}

Parts fused_sum_of(const Parts& a, const Parts& b, const Parts& c) {
  const Parts scaled_a{a.significand, a.exponent + b.exponent};
  const Value exponent = larger(scaled_a.exponent, c.exponent);
  return normalised(fma(aligned(scaled_a, exponent), b.significand, aligned(c, exponent)), exponent);
}

Parts root_of(const Parts& x) {
  const Value is_odd = (x.exponent & 1) != 0;
  return normalised(sqrt(select(is_odd, x.significand * 2, x.significand)), x.exponent >> 1);
}

Value compared(Op op, const Parts& a, const Parts& b) {
  const Value exponent = larger(a.exponent, b.exponent);
  return apply(op, {aligned(a, exponent), aligned(b, exponent)});
}

/// Returns nothing if the instruction has no unbounded form.
std::optional<Unbounded> apply_unbounded(const Instruction& instruction, const std::vector<Unbounded>& operands) {
  if (!has_unbounded_form(operands.back().value.dtype)) return std::nullopt;
  const auto x = [&](int i) { return parts_of(operands[i]); };
  const auto result = [](const Parts& parts) { return Unbounded{parts.significand, parts.exponent}; };
  const Op op = instruction.op;
  switch (op) {
    case Op::Add:
    case Op::Sub: return result(sum_of(op, x(0), x(1)));
    case Op::Mul: return result(normalised(x(0).significand * x(1).significand, x(0).exponent + x(1).exponent));
    case Op::Div: return result(normalised(x(0).significand / x(1).significand, x(0).exponent - x(1).exponent));
    case Op::Fma: return result(fused_sum_of(x(0), x(1), x(2)));
    case Op::Sqrt: return result(root_of(x(0)));
    case Op::Neg:
    case Op::Abs: return Unbounded{apply(op, {operands[0].value}), operands[0].exponent};
    case Op::Eq:
    case Op::Ne:
    case Op::Lt:
    case Op::Le: return Unbounded{compared(op, x(0), x(1))};
    case Op::Select: {
      const Value condition = operands[0].value;
      return result(
          {select(condition, x(1).significand, x(2).significand), select(condition, x(1).exponent, x(2).exponent)});
    }
    case Op::Cast:
      if (!has_unbounded_form(instruction.dtype)) return std::nullopt;
      return result(normalised(cast(x(0).significand, instruction.dtype), x(0).exponent));
    default: return std::nullopt;
  }
}

Function unbounded(const Function& function) {
  Builder builder;
  const std::vector<Unbounded> arguments = packed(builder.params(unpacked_dtypes(function.params)), function.params);
  return builder.finish(unpacked(call_unbounded(builder, function, arguments)));
}

std::vector<Number> unbounded(const std::vector<Number>& numbers) {
  Builder builder;
  std::vector<Unbounded> constants;
  constants.reserve(numbers.size());
  for (const Number& number : numbers) constants.push_back({builder.constant(number)});
  return evaluate(builder.finish(unpacked(constants)), {});
}

Monoid unbounded(const Monoid& monoid) {
  return {unbounded(monoid.identity), unbounded(monoid.combine), monoid.is_commutative};
}

}  // namespace

Unbounded unbounded(Value x, Value exponent) {
  // Subnormal numbers and the very largest take two steps.
  const Parts nearer = normalised(x, cast(exponent, DType::Int64));
  const Parts parts = normalised(nearer.significand, nearer.exponent);
  return {parts.significand, parts.exponent};
}

Value scaled(Value x, Value exponent) {
  // Two factors reach from past the largest float to below the smallest, and the first of them is exact.
  const int limit = 2 * (exponent_bias(x.dtype) - 1);
  const Value whole = at_most(at_least(exponent, -limit), limit);
  const Value half = whole >> 1;
  return x * power_of_two(half, x.dtype) * power_of_two(whole - half, x.dtype);
}

Value rounded(const Unbounded& x) { return x.exponent ? scaled(x.value, *x.exponent) : x.value; }

std::vector<Unbounded> call_unbounded(Builder& builder, const Function& function,
                                      std::span<const Unbounded> arguments) {
  std::vector<Unbounded> values;
  for (const Instruction& instruction : function.instructions) {
    std::vector<Unbounded> operands;
    for (const int operand : instruction.operands()) operands.push_back(values[operand]);
    if (instruction.op == Op::Param) {
      values.push_back(arguments[instruction.immediate]);
    } else if (instruction.op == Op::Constant) {
      values.push_back({builder.constant({instruction.dtype, instruction.immediate})});
    } else if (const std::optional<Unbounded> value = apply_unbounded(instruction, operands)) {
      values.push_back(*value);
    } else {
      Values plain(operands.size());
      std::ranges::transform(operands, plain.begin(), rounded);
      values.push_back({builder.apply(instruction.op, plain, instruction.dtype)});
    }
  }
  std::vector<Unbounded> results;
  results.reserve(function.results.size());
  for (const int result : function.results) results.push_back(values[result]);
  return results;
}

Values unpacked(std::span<const Unbounded> scalars) {
  Values values;
  for (const Unbounded& scalar : scalars) {
    if (has_unbounded_form(scalar.value.dtype)) {
      const Parts parts = parts_of(scalar);
      values.insert(values.end(), {parts.significand, parts.exponent});
    } else {
      values.push_back(scalar.value);
    }
  }
  return values;
}

std::vector<DType> unpacked_dtypes(const std::vector<DType>& dtypes) {
  std::vector<DType> parts;
  for (const DType dtype : dtypes) {
    parts.push_back(dtype);
    if (has_unbounded_form(dtype)) parts.push_back(DType::Int64);
  }
  return parts;
}

std::vector<Unbounded> packed(const Values& parts, const std::vector<DType>& dtypes) {
  std::vector<Unbounded> scalars;
  for (size_t next = 0; const DType dtype : dtypes) {
    scalars.push_back({parts[next++]});
    if (has_unbounded_form(dtype)) scalars.back().exponent = parts[next++];
  }
  return scalars;
}

Reducer unbounded(const Reducer& reducer) {
  Reducer result{"unbounded " + reducer.name,
                 unpacked_dtypes(reducer.elements),
                 {},
                 unbounded(reducer.monoid),
                 unbounded(reducer.single)};
  for (const LeafPass& pass : reducer.passes) {
    result.passes.push_back({unbounded(pass.lift), unbounded(pass.monoid), unbounded(pass.finish)});
    if (pass.fused_step) result.passes.back().fused_step = unbounded(*pass.fused_step);
  }
  return result;
}

Reducer unbounded_moments(const Reducer& reducer) {
  // Room for a leaf's squares above, and for those of its finest deviations below.
  constexpr int kLargestExponent = 40;
  constexpr std::array kDegrees = {0, 1, 1, 2};
  const DType dtype = reducer.elements[0];
  const int bias = exponent_bias(dtype);
  Reducer result{"unbounded " + reducer.name, reducer.elements, {}, unbounded(reducer.monoid)};
  add_pass(
      result, larger_monoid(dtype), [](const LiftParams& v) { return Values{abs(v.x)}; },
      [&](const FinishParams& v) {
        const Value field = bitcast(bits_of(abs(v.state[0])) >> fraction_bits(dtype), signed_bits(dtype));
        const Value shift = at_most(field.like(kLargestExponent + bias) - field, bias);
        return Values{power_of_two(shift, dtype), shift};
      });
  // Each pass carries the scale and its exponent, before its own values.
  const auto own = [](const Values& carried) { return slice(carried, 2, std::ssize(carried) - 2); };
  for (const LeafPass& pass : reducer.passes) {
    const auto lift = [&](const LiftParams& v) {
      return v.x.builder->call(pass.lift, concat(Values{v.x * v.carried[0], v.step}, own(v.carried)));
    };
    add_pass(result, pass.monoid, lift, [&](const FinishParams& v) {
      const Values next =
          v.first.builder->call(pass.finish, concat(Values{v.first, v.pitch, v.steps}, own(v.carried), v.state));
      if (&pass != &reducer.passes.back()) return concat(slice(v.carried, 0, 2), next);
      std::vector<Unbounded> state(next.size());
      for (size_t i = 0; i < next.size(); ++i) state[i] = unbounded(next[i], v.carried[1] * -kDegrees.at(i));
      return unpacked(state);
    });
  }
  set_single(result, [&](Value x, Value position) {
    return unpacked(call_unbounded(*x.builder, reducer.single, std::array{Unbounded{x}, Unbounded{position}}));
  });
  return result;
}

Scanner unbounded(const Scanner& scanner) {
  Scanner result{"unbounded " + scanner.name, unbounded(scanner.monoid), unbounded(scanner.fresh),
                 unbounded(scanner.advance),  unbounded(scanner.finish), scanner.is_sequential,
                 scanner.longest_interval};
  if (scanner.long_combine) result.long_combine = unbounded(*scanner.long_combine);
  return result;
}

}  // namespace tilefold

#include "tilefold/elementwise.h"

#include <algorithm>

#include "ops/elementwise_table.h"
#include "ops/operands.h"
#include "scalar/arithmetic.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {
namespace {

/// The dtype that a function computes in, given the one that its operands have in common.
enum class Rule : uint8_t {
  Same,
  NoBool,
  BoolAsInt8,
  NoFloat,
  Shift,     ///< NoFloat and BoolAsInt8.
  Floating,  ///< The narrowest float that holds each operand.
  Quotient,  ///< float64, unless it is a float.
  Compare,   ///< Same, but integers are compared as they are.
  Logic,     ///< bool.
};

struct Row {
  std::string_view name;
  int64_t arity;
  Rule rule;
  Value (*body)(const Values&);
};

template <Op Kind>
Value plain(const Values& v) {
  return v[0].builder->apply(Kind, v);
}

template <Op Kind>
Value on_floats(const Values& v) {
  return is_float(v[0].dtype) ? plain<Kind>(v) : v[0];
}

template <auto Function>
Value unary(const Values& v) {
  return Function(v[0]);
}

template <auto Function, Op... Kind>
Value binary(const Values& v) {
  return Function(Kind..., v[0], v[1]);
}

template <Op Kind>
Value swapped_compare(const Values& v) {
  return numpy::compare(Kind, v[1], v[0]);
}

Value is_infinite(Value x) { return is_float(x.dtype) ? abs(x) == kInfinity : is_nan(x); }
Value is_finite(Value x) { return is_float(x.dtype) ? abs(x) < kInfinity : ~is_nan(x); }

/// One row per Elementwise, in its order.
constexpr std::array<Row, 59> kRows = {{
    {"negative", 1, Rule::NoBool, plain<Op::Neg>},
    {"positive", 1, Rule::NoBool, [](const Values& v) { return v[0]; }},
    {"absolute", 1, Rule::Same, unary<numpy::absolute>},
    {"fabs", 1, Rule::Floating, plain<Op::Abs>},
    {"sign", 1, Rule::NoBool, unary<numpy::sign>},
    {"square", 1, Rule::BoolAsInt8, [](const Values& v) { return v[0] * v[0]; }},
    {"reciprocal", 1, Rule::BoolAsInt8, [](const Values& v) { return v[0].like(1) / v[0]; }},
    {"sqrt", 1, Rule::Floating, plain<Op::Sqrt>},
    {"rsqrt", 1, Rule::Floating, [](const Values& v) { return v[0].like(1) / sqrt(v[0]); }},
    {"exp", 1, Rule::Floating, plain<Op::Exp>},
    {"exp2", 1, Rule::Floating, plain<Op::Exp2>},
    {"expm1", 1, Rule::Floating, plain<Op::Expm1>},
    {"log", 1, Rule::Floating, plain<Op::Log>},
    {"log2", 1, Rule::Floating, plain<Op::Log2>},
    {"log10", 1, Rule::Floating, plain<Op::Log10>},
    {"log1p", 1, Rule::Floating, plain<Op::Log1p>},
    {"sin", 1, Rule::Floating, plain<Op::Sin>},
    {"cos", 1, Rule::Floating, plain<Op::Cos>},
    {"tanh", 1, Rule::Floating, plain<Op::Tanh>},
    {"erf", 1, Rule::Floating, plain<Op::Erf>},
    {"sigmoid", 1, Rule::Floating, plain<Op::Sigmoid>},
    {"floor", 1, Rule::Same, on_floats<Op::Floor>},
    {"ceil", 1, Rule::Same, on_floats<Op::Ceil>},
    {"trunc", 1, Rule::Same, on_floats<Op::Trunc>},
    {"rint", 1, Rule::Floating, plain<Op::Round>},
    {"isnan", 1, Rule::Same, unary<is_nan>},
    {"isinf", 1, Rule::Same, unary<is_infinite>},
    {"isfinite", 1, Rule::Same, unary<is_finite>},
    {"signbit", 1, Rule::Floating, unary<is_negative>},
    {"logical_not", 1, Rule::Logic, plain<Op::Not>},
    {"invert", 1, Rule::NoFloat, plain<Op::Not>},
    {"add", 2, Rule::Same, binary<numpy::combine, Op::Add>},
    {"subtract", 2, Rule::NoBool, plain<Op::Sub>},
    {"multiply", 2, Rule::Same, binary<numpy::combine, Op::Mul>},
    {"divide", 2, Rule::Quotient, plain<Op::Div>},
    {"floor_divide", 2, Rule::BoolAsInt8, binary<numpy::floor_divide>},
    {"remainder", 2, Rule::BoolAsInt8, binary<numpy::remainder>},
    {"fmod", 2, Rule::BoolAsInt8, binary<numpy::fmod>},
    {"power", 2, Rule::BoolAsInt8, binary<numpy::power>},
    {"logaddexp", 2, Rule::Floating, binary<numpy::logaddexp>},
    {"copysign", 2, Rule::Floating, binary<copy_sign>},
    {"minimum", 2, Rule::Same, binary<numpy::combine, Op::Min>},
    {"maximum", 2, Rule::Same, binary<numpy::combine, Op::Max>},
    {"fmin", 2, Rule::Same, binary<numpy::combine, Op::MinNum>},
    {"fmax", 2, Rule::Same, binary<numpy::combine, Op::MaxNum>},
    {"equal", 2, Rule::Compare, binary<numpy::compare, Op::Eq>},
    {"not_equal", 2, Rule::Compare, binary<numpy::compare, Op::Ne>},
    {"less", 2, Rule::Compare, binary<numpy::compare, Op::Lt>},
    {"less_equal", 2, Rule::Compare, binary<numpy::compare, Op::Le>},
    {"greater", 2, Rule::Compare, swapped_compare<Op::Lt>},
    {"greater_equal", 2, Rule::Compare, swapped_compare<Op::Le>},
    {"logical_and", 2, Rule::Logic, plain<Op::And>},
    {"logical_or", 2, Rule::Logic, plain<Op::Or>},
    {"logical_xor", 2, Rule::Logic, plain<Op::Xor>},
    {"bitwise_and", 2, Rule::NoFloat, plain<Op::And>},
    {"bitwise_or", 2, Rule::NoFloat, plain<Op::Or>},
    {"bitwise_xor", 2, Rule::NoFloat, plain<Op::Xor>},
    {"left_shift", 2, Rule::Shift, binary<numpy::shift, Op::ShiftLeft>},
    {"right_shift", 2, Rule::Shift, binary<numpy::shift, Op::ShiftRight>},
}};
static_assert(kRows.size() == static_cast<size_t>(Elementwise::RightShift) + 1);

DType floating_dtype(const Tensors& operands, DType common) {
  if (is_float(common)) return common;
  DType dtype = DType::Float16;
  for (const Tensor& operand : operands) dtype = promote(dtype, operand.is_weak() ? common : operand.dtype());
  return dtype;
}

DType working_dtype(const Row& row, const Tensors& operands) {
  const DType common = common_dtype(operands);
  const bool wants_bits = row.rule == Rule::NoFloat || row.rule == Rule::Shift;
  if ((row.rule == Rule::NoBool && common == DType::Bool) || (wants_bits && is_float(common))) {
    fail<TypeError>("{} does not take {}", row.name,
                    comma_separated(operands, [](const Tensor& t) { return name_of(t.dtype()); }));
  }
  switch (row.rule) {
    case Rule::Same:
    case Rule::NoBool:
    case Rule::NoFloat:
    case Rule::Compare: return common;
    case Rule::BoolAsInt8:
    case Rule::Shift: return common == DType::Bool ? DType::Int8 : common;
    case Rule::Floating: return floating_dtype(operands, common);
    case Rule::Quotient: return mean_dtype(common);
    case Rule::Logic: return DType::Bool;
  }
  unreachable();
}

Term compared(const Tensor& operand, const Tensors& operands, DType common) {
  if (std::ranges::any_of(operands, is_float, &Tensor::dtype)) return operand_as(operand, common);
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  const Term given = trace.term(operand);
  const auto* fixed = graph[given].as<ConstantNode>();
  const bool fits =
      fixed != nullptr && is_integer(common) && fixed->value.cast(common).to_string() == fixed->value.to_string();
  return fits ? graph.cast(given, common) : given;
}

bool are_weak(const Tensors& operands) { return std::ranges::all_of(operands, &Tensor::is_weak); }

/// A bound that is weak and beyond the dtype's range bounds nothing.
Tensor within_range(const Tensor& bound, DType dtype, bool is_least) {
  if (!bound.is_weak() || !is_integer(bound.dtype()) || !is_integer(dtype)) return bound;
  Trace& trace = Trace::current();
  const Term end = trace.graph().constant(is_least ? Number::lowest(dtype) : Number::highest(dtype));
  const Term nearer = trace.graph().map({trace.term(bound), end}, [&](const Values& v) {
    const Value is_beyond = is_least ? numpy::compare(Op::Lt, v[0], v[1]) : numpy::compare(Op::Lt, v[1], v[0]);
    return select(is_beyond, cast(v[1], v[0].dtype), v[0]);
  });
  return trace.result(nearer, bound.dtype(), true);
}

}  // namespace

std::optional<Elementwise> elementwise_named(std::string_view name) {
  const auto* found = std::ranges::find(kRows, name, &Row::name);
  return found == kRows.end() ? std::nullopt : std::optional(static_cast<Elementwise>(found - kRows.begin()));
}

Tensor apply(Elementwise function, const Tensors& operands) {
  const Row& row = kRows[static_cast<size_t>(function)];
  if (std::ssize(operands) != row.arity)
    fail<TypeError>("{} takes {} operands, not {}", row.name, row.arity, operands.size());
  Trace& trace = Trace::current();
  Graph& graph = trace.graph();
  const DType dtype = working_dtype(row, operands);
  Terms terms;
  for (const Tensor& operand : operands) {
    terms.push_back(row.rule == Rule::Compare ? compared(operand, operands, dtype) : operand_as(operand, dtype));
  }
  if (function == Elementwise::Power && is_signed(dtype)) {
    graph.require({graph.map({terms[1]}, [](const Values& v) { return ~(v[0] < 0); }),
                   "an integer is raised to a negative power"});
  }
  const Term result = graph.map(terms, row.body);
  return trace.result(result, result.dtype == DType::Bool ? DType::Bool : dtype, are_weak(operands));
}

Tensor astype(const Tensor& x, DType dtype) {
  Trace& trace = Trace::current();
  return trace.result(trace.graph().cast(trace.term(x), dtype), dtype);
}

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  Trace& trace = Trace::current();
  const DType dtype = common_dtype({a, b});
  const Terms terms = {operand_as(condition, DType::Bool), operand_as(a, dtype), operand_as(b, dtype)};
  return trace.result(trace.graph().map(terms, plain<Op::Select>), dtype, are_weak({condition, a, b}));
}

Tensor clip(const Tensor& x, const std::optional<Tensor>& least, const std::optional<Tensor>& most) {
  const Tensor raised = least ? maximum(x, within_range(*least, x.dtype(), true)) : x;
  return most ? minimum(raised, within_range(*most, raised.dtype(), false)) : raised;
}

}  // namespace tilefold

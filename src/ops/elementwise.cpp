#include "ops/elementwise.h"

#include <algorithm>

#include "ops/lowering.h"
#include "ops/table.h"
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
  Elementwise function;
  std::string_view name;
  int64_t arity;
  Rule rule;
  Value (*body)(const Values&);
  bool is_test = false;  ///< It gives a bool, whatever it computes in.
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

constexpr std::array<Row, 59> kRows = {{
    {Elementwise::Negative, "negative", 1, Rule::NoBool, plain<Op::Neg>},
    {Elementwise::Positive, "positive", 1, Rule::NoBool, [](const Values& v) { return v[0]; }},
    {Elementwise::Abs, "absolute", 1, Rule::Same, unary<numpy::absolute>},
    {Elementwise::Fabs, "fabs", 1, Rule::Floating, plain<Op::Abs>},
    {Elementwise::Sign, "sign", 1, Rule::NoBool, unary<numpy::sign>},
    {Elementwise::Square, "square", 1, Rule::BoolAsInt8, [](const Values& v) { return v[0] * v[0]; }},
    {Elementwise::Reciprocal, "reciprocal", 1, Rule::BoolAsInt8, [](const Values& v) { return v[0].like(1) / v[0]; }},
    {Elementwise::Sqrt, "sqrt", 1, Rule::Floating, plain<Op::Sqrt>},
    {Elementwise::Rsqrt, "rsqrt", 1, Rule::Floating, [](const Values& v) { return v[0].like(1) / sqrt(v[0]); }},
    {Elementwise::Exp, "exp", 1, Rule::Floating, plain<Op::Exp>},
    {Elementwise::Exp2, "exp2", 1, Rule::Floating, plain<Op::Exp2>},
    {Elementwise::Expm1, "expm1", 1, Rule::Floating, plain<Op::Expm1>},
    {Elementwise::Log, "log", 1, Rule::Floating, plain<Op::Log>},
    {Elementwise::Log2, "log2", 1, Rule::Floating, plain<Op::Log2>},
    {Elementwise::Log10, "log10", 1, Rule::Floating, plain<Op::Log10>},
    {Elementwise::Log1p, "log1p", 1, Rule::Floating, plain<Op::Log1p>},
    {Elementwise::Sin, "sin", 1, Rule::Floating, plain<Op::Sin>},
    {Elementwise::Cos, "cos", 1, Rule::Floating, plain<Op::Cos>},
    {Elementwise::Tanh, "tanh", 1, Rule::Floating, plain<Op::Tanh>},
    {Elementwise::Erf, "erf", 1, Rule::Floating, plain<Op::Erf>},
    {Elementwise::Sigmoid, "sigmoid", 1, Rule::Floating, plain<Op::Sigmoid>},
    {Elementwise::Floor, "floor", 1, Rule::Same, on_floats<Op::Floor>},
    {Elementwise::Ceil, "ceil", 1, Rule::Same, on_floats<Op::Ceil>},
    {Elementwise::Trunc, "trunc", 1, Rule::Same, on_floats<Op::Trunc>},
    {Elementwise::Rint, "rint", 1, Rule::Floating, plain<Op::Round>},
    {Elementwise::Isnan, "isnan", 1, Rule::Same, unary<is_nan>, true},
    {Elementwise::Isinf, "isinf", 1, Rule::Same, unary<is_infinite>, true},
    {Elementwise::Isfinite, "isfinite", 1, Rule::Same, unary<is_finite>, true},
    {Elementwise::Signbit, "signbit", 1, Rule::Floating, unary<is_negative>, true},
    {Elementwise::LogicalNot, "logical_not", 1, Rule::Logic, plain<Op::Not>},
    {Elementwise::Invert, "invert", 1, Rule::NoFloat, plain<Op::Not>},
    {Elementwise::Add, "add", 2, Rule::Same, binary<numpy::combine, Op::Add>},
    {Elementwise::Subtract, "subtract", 2, Rule::NoBool, plain<Op::Sub>},
    {Elementwise::Multiply, "multiply", 2, Rule::Same, binary<numpy::combine, Op::Mul>},
    {Elementwise::Divide, "divide", 2, Rule::Quotient, plain<Op::Div>},
    {Elementwise::FloorDivide, "floor_divide", 2, Rule::BoolAsInt8, binary<numpy::floor_divide>},
    {Elementwise::Remainder, "remainder", 2, Rule::BoolAsInt8, binary<numpy::remainder>},
    {Elementwise::Fmod, "fmod", 2, Rule::BoolAsInt8, binary<numpy::fmod>},
    {Elementwise::Power, "power", 2, Rule::BoolAsInt8, binary<numpy::power>},
    {Elementwise::Logaddexp, "logaddexp", 2, Rule::Floating, binary<numpy::logaddexp>},
    {Elementwise::Copysign, "copysign", 2, Rule::Floating, binary<copy_sign>},
    {Elementwise::Minimum, "minimum", 2, Rule::Same, binary<numpy::combine, Op::Min>},
    {Elementwise::Maximum, "maximum", 2, Rule::Same, binary<numpy::combine, Op::Max>},
    {Elementwise::Fmin, "fmin", 2, Rule::Same, binary<numpy::combine, Op::MinNum>},
    {Elementwise::Fmax, "fmax", 2, Rule::Same, binary<numpy::combine, Op::MaxNum>},
    {Elementwise::Equal, "equal", 2, Rule::Compare, binary<numpy::compare, Op::Eq>},
    {Elementwise::NotEqual, "not_equal", 2, Rule::Compare, binary<numpy::compare, Op::Ne>},
    {Elementwise::Less, "less", 2, Rule::Compare, binary<numpy::compare, Op::Lt>},
    {Elementwise::LessEqual, "less_equal", 2, Rule::Compare, binary<numpy::compare, Op::Le>},
    {Elementwise::Greater, "greater", 2, Rule::Compare, swapped_compare<Op::Lt>},
    {Elementwise::GreaterEqual, "greater_equal", 2, Rule::Compare, swapped_compare<Op::Le>},
    {Elementwise::LogicalAnd, "logical_and", 2, Rule::Logic, plain<Op::And>},
    {Elementwise::LogicalOr, "logical_or", 2, Rule::Logic, plain<Op::Or>},
    {Elementwise::LogicalXor, "logical_xor", 2, Rule::Logic, plain<Op::Xor>},
    {Elementwise::BitwiseAnd, "bitwise_and", 2, Rule::NoFloat, plain<Op::And>},
    {Elementwise::BitwiseOr, "bitwise_or", 2, Rule::NoFloat, plain<Op::Or>},
    {Elementwise::BitwiseXor, "bitwise_xor", 2, Rule::NoFloat, plain<Op::Xor>},
    {Elementwise::LeftShift, "left_shift", 2, Rule::Shift, binary<numpy::shift, Op::ShiftLeft>},
    {Elementwise::RightShift, "right_shift", 2, Rule::Shift, binary<numpy::shift, Op::ShiftRight>},
}};
static_assert(is_in_enum_order(kRows, &Row::function));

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

bool are_weak(const Tensors& operands) { return std::ranges::all_of(operands, &Tensor::is_weak); }

struct Ufunc {
  static constexpr std::string_view kName = "elementwise";
  static constexpr OperationKind kKind = OperationKind::Pointwise;

  const Row& row() const { return kRows[static_cast<size_t>(function)]; }

  TensorType infer() const {
    if (std::ssize(operands) != row().arity)
      fail<TypeError>("{} takes {} operands, not {}", row().name, row().arity, operands.size());
    const DType dtype = working_dtype(row(), operands);
    return {row().is_test || row().rule == Rule::Compare ? DType::Bool : dtype, common_shape(operands),
            are_weak(operands)};
  }

  Term lower(Lowering& to) const {
    Graph& graph = to.graph();
    const DType dtype = working_dtype(row(), operands);
    Terms terms;
    for (const Tensor& operand : operands)
      terms.push_back(row().rule == Rule::Compare ? compared(to, operand, dtype) : to.promoted(operand, dtype));
    if (function == Elementwise::Power && is_signed(dtype)) {
      graph.require({graph.map({terms[1]}, [](const Values& v) { return ~(v[0] < 0); }),
                     "an integer is raised to a negative power"});
    }
    const Term result = graph.map(terms, row().body);
    return is_product(graph[terms.back()]) ? graph.declare_product(result) : result;
  }

  bool is_product(const Node& last_operand) const {
    if (function != Elementwise::Power) return function == Elementwise::Multiply || function == Elementwise::Square;
    const auto* exponent = last_operand.as<ConstantNode>();
    return exponent != nullptr && numpy::is_multiplied_out(exponent->value.as_double());
  }

  /// Integers are compared as they are. Only a constant that fits is narrowed, which saves widening the array.
  Term compared(Lowering& to, const Tensor& operand, DType common) const {
    if (std::ranges::any_of(operands, is_float, &Tensor::dtype)) return to.promoted(operand, common);
    const Term given = to[operand];
    const auto* fixed = to.graph()[given].as<ConstantNode>();
    const bool fits =
        fixed != nullptr && is_integer(common) && fixed->value.cast(common).to_string() == fixed->value.to_string();
    return fits ? to.graph().cast(given, common) : given;
  }

  Elementwise function = {};
  Tensors operands;
};

struct Convert {
  static constexpr std::string_view kName = "astype";
  static constexpr OperationKind kKind = OperationKind::Pointwise;

  TensorType infer() const { return {dtype, shape_of(x)}; }
  Term lower(Lowering& to) const { return to.graph().cast(to[x], rounds_halves ? dtype : compute_dtype(dtype)); }

  Tensor x;
  DType dtype = DType::Bool;
  bool rounds_halves = true;
};

struct Where {
  static constexpr std::string_view kName = "where";
  static constexpr OperationKind kKind = OperationKind::Pointwise;

  TensorType infer() const {
    const Tensors all = {condition, a, b};
    return {common_dtype({a, b}), common_shape(all), are_weak(all)};
  }
  Term lower(Lowering& to) const {
    const DType dtype = common_dtype({a, b});
    return to.graph().map({to.promoted(condition, DType::Bool), to.promoted(a, dtype), to.promoted(b, dtype)},
                          plain<Op::Select>);
  }

  Tensor condition;
  Tensor a;
  Tensor b;
};

/// A weak bound of `clip`, moved into the range of an integer dtype. Beyond that range it would bound nothing.
struct BoundInRange {
  static constexpr std::string_view kName = "bound";
  static constexpr OperationKind kKind = OperationKind::Pointwise;

  TensorType infer() const { return {bound.dtype(), shape_of(bound), true}; }
  Term lower(Lowering& to) const {
    const Term end = to.graph().constant(is_lower ? Number::lowest(dtype) : Number::highest(dtype));
    return to.graph().map({to[bound], end}, [&](const Values& v) {
      const Value is_beyond = is_lower ? numpy::compare(Op::Lt, v[0], v[1]) : numpy::compare(Op::Lt, v[1], v[0]);
      return select(is_beyond, cast(v[1], v[0].dtype), v[0]);
    });
  }

  Tensor bound;
  DType dtype = DType::Bool;
  bool is_lower = false;
};

Tensor within_range(const Tensor& bound, DType dtype, bool is_lower) {
  if (!bound.is_weak() || !is_integer(bound.dtype()) || !is_integer(dtype)) return bound;
  return record(BoundInRange{bound, dtype, is_lower});
}

}  // namespace

DType common_dtype(const Tensors& operands) {
  DType strong = DType::Bool;
  DType weak = DType::Bool;
  for (const Tensor& operand : operands) {
    DType& common = operand.is_weak() ? weak : strong;
    common = promote(common, operand.dtype());
  }
  const bool has_weak_float =
      std::ranges::any_of(operands, [](const Tensor& t) { return t.is_weak() && is_float(t.dtype()); });
  if (is_float(strong) || (is_integer(strong) && !has_weak_float)) return strong;
  return promote(strong, weak);
}

int64_t common_rank(const Tensors& operands) { return std::ranges::max(operands, {}, &Tensor::rank).rank(); }

Dims common_shape(const Tensors& operands) {
  Dims shape;
  for (const Tensor& operand : operands) shape = broadcast_shapes(shape, shape_of(operand));
  return shape;
}

std::optional<Elementwise> elementwise_named(std::string_view name) {
  const auto* found = std::ranges::find(kRows, name, &Row::name);
  return found == kRows.end() ? std::nullopt : std::optional(static_cast<Elementwise>(found - kRows.begin()));
}

Tensor apply(Elementwise function, const Tensors& operands) { return record(Ufunc{function, operands}); }

Tensor astype(const Tensor& x, DType dtype) { return record(Convert{x, dtype}); }

Tensor unrounded_as(const Tensor& x, DType dtype) { return record(Convert{x, dtype, false}); }

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) { return record(Where{condition, a, b}); }

Tensor clip(const Tensor& x, const std::optional<Tensor>& least, const std::optional<Tensor>& most) {
  const Tensor raised = least ? maximum(x, within_range(*least, x.dtype(), true)) : x;
  return most ? minimum(raised, within_range(*most, raised.dtype(), false)) : raised;
}

}  // namespace tilefold

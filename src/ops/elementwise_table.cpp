#include "ops/elementwise_table.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/table.h"
#include "scalar/angles.h"
#include "scalar/arithmetic.h"
#include "scalar/entropy.h"
#include "scalar/float_fields.h"
#include "scalar/float_parts.h"
#include "scalar/gamma.h"
#include "scalar/hyperbolic.h"
#include "scalar/normal_distribution.h"
#include "scalar/promotion.h"
#include "scalar/roots.h"

namespace tilefold {
namespace {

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
Value frexp_mantissa(Value x) { return maths::frexp(x).mantissa; }
Value frexp_exponent(Value x) { return cast(maths::frexp(x).exponent, DType::Int32); }

constexpr std::array<ElementwiseRow, 99> kRows = {{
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
    {Elementwise::Isnan, "isnan", 1, Rule::Same, unary<is_nan>, DType::Bool},
    {Elementwise::Isinf, "isinf", 1, Rule::Same, unary<is_infinite>, DType::Bool},
    {Elementwise::Isfinite, "isfinite", 1, Rule::Same, unary<is_finite>, DType::Bool},
    {Elementwise::Signbit, "signbit", 1, Rule::Floating, unary<is_negative>, DType::Bool},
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
    {Elementwise::Tan, "tan", 1, Rule::Floating, unary<maths::tan>},
    {Elementwise::Arcsin, "arcsin", 1, Rule::Floating, unary<maths::arcsin>},
    {Elementwise::Arccos, "arccos", 1, Rule::Floating, unary<maths::arccos>},
    {Elementwise::Arctan, "arctan", 1, Rule::Floating, unary<maths::arctan>},
    {Elementwise::Sinh, "sinh", 1, Rule::Floating, unary<maths::sinh>},
    {Elementwise::Cosh, "cosh", 1, Rule::Floating, unary<maths::cosh>},
    {Elementwise::Arcsinh, "arcsinh", 1, Rule::Floating, unary<maths::arcsinh>},
    {Elementwise::Arccosh, "arccosh", 1, Rule::Floating, unary<maths::arccosh>},
    {Elementwise::Arctanh, "arctanh", 1, Rule::Floating, unary<maths::arctanh>},
    {Elementwise::Cbrt, "cbrt", 1, Rule::Floating, unary<maths::cbrt>},
    {Elementwise::Degrees, "degrees", 1, Rule::Floating, unary<maths::degrees>},
    {Elementwise::Radians, "radians", 1, Rule::Floating, unary<maths::radians>},
    {Elementwise::Sinc, "sinc", 1, Rule::Quotient, unary<maths::sinc>},
    {Elementwise::Spacing, "spacing", 1, Rule::Stored, unary<maths::spacing>},
    {Elementwise::BitwiseCount, "bitwise_count", 1, Rule::Shift, unary<numpy::bitwise_count>, DType::UInt8},
    {Elementwise::FrexpMantissa, "frexp_mantissa", 1, Rule::Floating, unary<frexp_mantissa>},
    {Elementwise::FrexpExponent, "frexp_exponent", 1, Rule::Floating, unary<frexp_exponent>, DType::Int32},
    {Elementwise::ModfFraction, "modf_fraction", 1, Rule::Floating, unary<maths::fraction_of>},
    {Elementwise::ModfWhole, "modf_whole", 1, Rule::Floating, plain<Op::Trunc>},
    {Elementwise::Arctan2, "arctan2", 2, Rule::Floating, binary<maths::arctan2>},
    {Elementwise::Hypot, "hypot", 2, Rule::Floating, binary<maths::hypot>},
    {Elementwise::Heaviside, "heaviside", 2, Rule::Floating, binary<numpy::heaviside>},
    {Elementwise::Logaddexp2, "logaddexp2", 2, Rule::Floating, binary<numpy::logaddexp2>},
    {Elementwise::FloatPower, "float_power", 2, Rule::Double, plain<Op::Pow>},
    {Elementwise::Ldexp, "ldexp", 2, Rule::Scaling, binary<maths::ldexp>},
    {Elementwise::Nextafter, "nextafter", 2, Rule::Stored, binary<maths::nextafter>},
    {Elementwise::Erfc, "erfc", 1, Rule::Floating, unary<maths::erfc>},
    {Elementwise::Erfinv, "erfinv", 1, Rule::Floating, unary<maths::erfinv>},
    {Elementwise::Ndtr, "ndtr", 1, Rule::Floating, unary<maths::ndtr>},
    {Elementwise::Ndtri, "ndtri", 1, Rule::Floating, unary<maths::ndtri>},
    {Elementwise::LogNdtr, "log_ndtr", 1, Rule::Floating, unary<maths::log_ndtr>},
    {Elementwise::Gammaln, "gammaln", 1, Rule::Floating, unary<maths::gammaln>},
    {Elementwise::Logit, "logit", 1, Rule::Floating, unary<maths::logit>},
    {Elementwise::LogExpit, "log_expit", 1, Rule::Floating, unary<maths::log_expit>},
    {Elementwise::Entr, "entr", 1, Rule::Floating, unary<maths::entr>},
    {Elementwise::Xlogy, "xlogy", 2, Rule::Floating, binary<maths::xlogy>},
    {Elementwise::Xlog1py, "xlog1py", 2, Rule::Floating, binary<maths::xlog1py>},
    {Elementwise::RelEntr, "rel_entr", 2, Rule::Floating, binary<maths::rel_entr>},
    {Elementwise::Gcd, "gcd", 2, Rule::Integer, binary<numpy::gcd>},
    {Elementwise::Lcm, "lcm", 2, Rule::Integer, binary<numpy::lcm>},
}};
static_assert(is_in_enum_order(kRows, &ElementwiseRow::function));

}  // namespace

const ElementwiseRow& row_of(Elementwise function) { return kRows[static_cast<size_t>(function)]; }

std::optional<Elementwise> elementwise_named(std::string_view name) {
  const auto* found = std::ranges::find(kRows, name, &ElementwiseRow::name);
  return found == kRows.end() ? std::nullopt : std::optional(static_cast<Elementwise>(found - kRows.begin()));
}

}  // namespace tilefold

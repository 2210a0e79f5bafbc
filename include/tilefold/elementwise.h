#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "tilefold/export.h"
#include "tilefold/reduce.h"
#include "tilefold/tensor.h"

namespace tilefold {

/// NumPy's universal functions, some of SciPy's, and Rsqrt and Sinc. A function with two results has a value for each.
enum class Elementwise : uint8_t {
  Negative,
  Positive,
  Abs,
  Fabs,
  Sign,
  Square,
  Reciprocal,
  Sqrt,
  Rsqrt,
  Exp,
  Exp2,
  Expm1,
  Log,
  Log2,
  Log10,
  Log1p,
  Sin,
  Cos,
  Tanh,
  Erf,
  Sigmoid,
  Floor,
  Ceil,
  Trunc,
  Rint,
  Isnan,
  Isinf,
  Isfinite,
  Signbit,
  LogicalNot,
  Invert,
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Remainder,
  Fmod,
  Power,
  Logaddexp,
  Copysign,
  Minimum,
  Maximum,
  Fmin,
  Fmax,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  LogicalAnd,
  LogicalOr,
  LogicalXor,
  BitwiseAnd,
  BitwiseOr,
  BitwiseXor,
  LeftShift,
  RightShift,
  Tan,
  Arcsin,
  Arccos,
  Arctan,
  Sinh,
  Cosh,
  Arcsinh,
  Arccosh,
  Arctanh,
  Cbrt,
  Degrees,
  Radians,
  Sinc,
  Spacing,
  BitwiseCount,
  FrexpMantissa,
  FrexpExponent,
  ModfFraction,
  ModfWhole,
  Arctan2,
  Hypot,
  Heaviside,
  Logaddexp2,
  FloatPower,
  Ldexp,
  Nextafter,
  Erfc,
  Erfinv,
  Ndtr,
  Ndtri,
  LogNdtr,
  Gammaln,
  Logit,
  LogExpit,
  Entr,
  Xlogy,
  Xlog1py,
  RelEntr,
  Gcd,
  Lcm,
};

TILEFOLD_API Tensor apply(Elementwise function, const Tensors& operands);

TILEFOLD_API Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);
TILEFOLD_API Tensor clip(const Tensor& x, const std::optional<Tensor>& least, const std::optional<Tensor>& most);

// The operators mean what they do in NumPy: `/` of integers gives floats, and `%` has the sign of the divisor.
inline Tensor operator-(const Tensor& x) { return apply(Elementwise::Negative, {x}); }
inline Tensor operator+(const Tensor& x) { return apply(Elementwise::Positive, {x}); }
inline Tensor operator~(const Tensor& x) { return apply(Elementwise::Invert, {x}); }
inline Tensor operator!(const Tensor& x) { return apply(Elementwise::LogicalNot, {x}); }
inline Tensor operator+(const Tensor& a, const Tensor& b) { return apply(Elementwise::Add, {a, b}); }
inline Tensor operator-(const Tensor& a, const Tensor& b) { return apply(Elementwise::Subtract, {a, b}); }
inline Tensor operator*(const Tensor& a, const Tensor& b) { return apply(Elementwise::Multiply, {a, b}); }
inline Tensor operator/(const Tensor& a, const Tensor& b) { return apply(Elementwise::Divide, {a, b}); }
inline Tensor operator%(const Tensor& a, const Tensor& b) { return apply(Elementwise::Remainder, {a, b}); }
inline Tensor operator==(const Tensor& a, const Tensor& b) { return apply(Elementwise::Equal, {a, b}); }
inline Tensor operator!=(const Tensor& a, const Tensor& b) { return apply(Elementwise::NotEqual, {a, b}); }
inline Tensor operator<(const Tensor& a, const Tensor& b) { return apply(Elementwise::Less, {a, b}); }
inline Tensor operator<=(const Tensor& a, const Tensor& b) { return apply(Elementwise::LessEqual, {a, b}); }
inline Tensor operator>(const Tensor& a, const Tensor& b) { return apply(Elementwise::Greater, {a, b}); }
inline Tensor operator>=(const Tensor& a, const Tensor& b) { return apply(Elementwise::GreaterEqual, {a, b}); }
inline Tensor operator&(const Tensor& a, const Tensor& b) { return apply(Elementwise::BitwiseAnd, {a, b}); }
inline Tensor operator|(const Tensor& a, const Tensor& b) { return apply(Elementwise::BitwiseOr, {a, b}); }
inline Tensor operator^(const Tensor& a, const Tensor& b) { return apply(Elementwise::BitwiseXor, {a, b}); }
inline Tensor operator<<(const Tensor& a, const Tensor& b) { return apply(Elementwise::LeftShift, {a, b}); }
inline Tensor operator>>(const Tensor& a, const Tensor& b) { return apply(Elementwise::RightShift, {a, b}); }
inline Tensor operator&&(const Tensor& a, const Tensor& b) { return apply(Elementwise::LogicalAnd, {a, b}); }
inline Tensor operator||(const Tensor& a, const Tensor& b) { return apply(Elementwise::LogicalOr, {a, b}); }

// `a += b` is `a = a + b`: it changes what the variable stands for, and may change its dtype and shape.
inline Tensor& operator+=(Tensor& a, const Tensor& b) { return a = a + b; }
inline Tensor& operator-=(Tensor& a, const Tensor& b) { return a = a - b; }
inline Tensor& operator*=(Tensor& a, const Tensor& b) { return a = a * b; }
inline Tensor& operator/=(Tensor& a, const Tensor& b) { return a = a / b; }
inline Tensor& operator%=(Tensor& a, const Tensor& b) { return a = a % b; }
inline Tensor& operator&=(Tensor& a, const Tensor& b) { return a = a & b; }
inline Tensor& operator|=(Tensor& a, const Tensor& b) { return a = a | b; }
inline Tensor& operator^=(Tensor& a, const Tensor& b) { return a = a ^ b; }
inline Tensor& operator<<=(Tensor& a, const Tensor& b) { return a = a << b; }
inline Tensor& operator>>=(Tensor& a, const Tensor& b) { return a = a >> b; }

inline Tensor abs(const Tensor& x) { return apply(Elementwise::Abs, {x}); }
inline Tensor sign(const Tensor& x) { return apply(Elementwise::Sign, {x}); }
inline Tensor square(const Tensor& x) { return apply(Elementwise::Square, {x}); }
inline Tensor reciprocal(const Tensor& x) { return apply(Elementwise::Reciprocal, {x}); }
inline Tensor sqrt(const Tensor& x) { return apply(Elementwise::Sqrt, {x}); }
inline Tensor rsqrt(const Tensor& x) { return apply(Elementwise::Rsqrt, {x}); }
inline Tensor exp(const Tensor& x) { return apply(Elementwise::Exp, {x}); }
inline Tensor exp2(const Tensor& x) { return apply(Elementwise::Exp2, {x}); }
inline Tensor expm1(const Tensor& x) { return apply(Elementwise::Expm1, {x}); }
inline Tensor log(const Tensor& x) { return apply(Elementwise::Log, {x}); }
inline Tensor log2(const Tensor& x) { return apply(Elementwise::Log2, {x}); }
inline Tensor log10(const Tensor& x) { return apply(Elementwise::Log10, {x}); }
inline Tensor log1p(const Tensor& x) { return apply(Elementwise::Log1p, {x}); }
inline Tensor sin(const Tensor& x) { return apply(Elementwise::Sin, {x}); }
inline Tensor cos(const Tensor& x) { return apply(Elementwise::Cos, {x}); }
inline Tensor tanh(const Tensor& x) { return apply(Elementwise::Tanh, {x}); }
inline Tensor erf(const Tensor& x) { return apply(Elementwise::Erf, {x}); }
inline Tensor sigmoid(const Tensor& x) { return apply(Elementwise::Sigmoid, {x}); }
inline Tensor floor(const Tensor& x) { return apply(Elementwise::Floor, {x}); }
inline Tensor ceil(const Tensor& x) { return apply(Elementwise::Ceil, {x}); }
inline Tensor trunc(const Tensor& x) { return apply(Elementwise::Trunc, {x}); }
inline Tensor rint(const Tensor& x) { return apply(Elementwise::Rint, {x}); }
inline Tensor isnan(const Tensor& x) { return apply(Elementwise::Isnan, {x}); }
inline Tensor isinf(const Tensor& x) { return apply(Elementwise::Isinf, {x}); }
inline Tensor isfinite(const Tensor& x) { return apply(Elementwise::Isfinite, {x}); }
inline Tensor signbit(const Tensor& x) { return apply(Elementwise::Signbit, {x}); }
inline Tensor floor_divide(const Tensor& a, const Tensor& b) { return apply(Elementwise::FloorDivide, {a, b}); }
inline Tensor fmod(const Tensor& a, const Tensor& b) { return apply(Elementwise::Fmod, {a, b}); }
inline Tensor power(const Tensor& a, const Tensor& b) { return apply(Elementwise::Power, {a, b}); }
inline Tensor logaddexp(const Tensor& a, const Tensor& b) { return apply(Elementwise::Logaddexp, {a, b}); }
inline Tensor copysign(const Tensor& a, const Tensor& b) { return apply(Elementwise::Copysign, {a, b}); }
inline Tensor minimum(const Tensor& a, const Tensor& b) { return apply(Elementwise::Minimum, {a, b}); }
inline Tensor maximum(const Tensor& a, const Tensor& b) { return apply(Elementwise::Maximum, {a, b}); }
inline Tensor fmin(const Tensor& a, const Tensor& b) { return apply(Elementwise::Fmin, {a, b}); }
inline Tensor fmax(const Tensor& a, const Tensor& b) { return apply(Elementwise::Fmax, {a, b}); }
inline Tensor logical_xor(const Tensor& a, const Tensor& b) { return apply(Elementwise::LogicalXor, {a, b}); }
inline Tensor tan(const Tensor& x) { return apply(Elementwise::Tan, {x}); }
inline Tensor arcsin(const Tensor& x) { return apply(Elementwise::Arcsin, {x}); }
inline Tensor arccos(const Tensor& x) { return apply(Elementwise::Arccos, {x}); }
inline Tensor arctan(const Tensor& x) { return apply(Elementwise::Arctan, {x}); }
inline Tensor sinh(const Tensor& x) { return apply(Elementwise::Sinh, {x}); }
inline Tensor cosh(const Tensor& x) { return apply(Elementwise::Cosh, {x}); }
inline Tensor arcsinh(const Tensor& x) { return apply(Elementwise::Arcsinh, {x}); }
inline Tensor arccosh(const Tensor& x) { return apply(Elementwise::Arccosh, {x}); }
inline Tensor arctanh(const Tensor& x) { return apply(Elementwise::Arctanh, {x}); }
inline Tensor cbrt(const Tensor& x) { return apply(Elementwise::Cbrt, {x}); }
inline Tensor degrees(const Tensor& x) { return apply(Elementwise::Degrees, {x}); }
inline Tensor radians(const Tensor& x) { return apply(Elementwise::Radians, {x}); }
inline Tensor sinc(const Tensor& x) { return apply(Elementwise::Sinc, {x}); }
inline Tensor spacing(const Tensor& x) { return apply(Elementwise::Spacing, {x}); }
inline Tensor bitwise_count(const Tensor& x) { return apply(Elementwise::BitwiseCount, {x}); }
inline Tensor arctan2(const Tensor& a, const Tensor& b) { return apply(Elementwise::Arctan2, {a, b}); }
inline Tensor hypot(const Tensor& a, const Tensor& b) { return apply(Elementwise::Hypot, {a, b}); }
inline Tensor heaviside(const Tensor& a, const Tensor& b) { return apply(Elementwise::Heaviside, {a, b}); }
inline Tensor logaddexp2(const Tensor& a, const Tensor& b) { return apply(Elementwise::Logaddexp2, {a, b}); }
inline Tensor float_power(const Tensor& a, const Tensor& b) { return apply(Elementwise::FloatPower, {a, b}); }
inline Tensor ldexp(const Tensor& a, const Tensor& b) { return apply(Elementwise::Ldexp, {a, b}); }
inline Tensor gcd(const Tensor& a, const Tensor& b) { return apply(Elementwise::Gcd, {a, b}); }
inline Tensor lcm(const Tensor& a, const Tensor& b) { return apply(Elementwise::Lcm, {a, b}); }
inline Tensor nextafter(const Tensor& a, const Tensor& b) { return apply(Elementwise::Nextafter, {a, b}); }

// The names that <cmath> has for them.
inline Tensor pow(const Tensor& a, const Tensor& b) { return power(a, b); }
inline Tensor fabs(const Tensor& x) { return apply(Elementwise::Fabs, {x}); }
inline Tensor asin(const Tensor& x) { return arcsin(x); }
inline Tensor acos(const Tensor& x) { return arccos(x); }
inline Tensor atan(const Tensor& x) { return arctan(x); }
inline Tensor asinh(const Tensor& x) { return arcsinh(x); }
inline Tensor acosh(const Tensor& x) { return arccosh(x); }
inline Tensor atanh(const Tensor& x) { return arctanh(x); }
inline Tensor atan2(const Tensor& a, const Tensor& b) { return arctan2(a, b); }

/// The mantissa, of a size from 1/2 up to 1, and the int32 exponent.
inline std::pair<Tensor, Tensor> frexp(const Tensor& x) {
  return {apply(Elementwise::FrexpMantissa, {x}), apply(Elementwise::FrexpExponent, {x})};
}
/// The fraction and the whole part. Both have the sign of `x`.
inline std::pair<Tensor, Tensor> modf(const Tensor& x) {
  return {apply(Elementwise::ModfFraction, {x}), apply(Elementwise::ModfWhole, {x})};
}
inline std::pair<Tensor, Tensor> divmod(const Tensor& a, const Tensor& b) { return {floor_divide(a, b), a % b}; }

// These have the values of their namesakes in scipy.special, and the dtype that `exp` would give.
inline Tensor erfc(const Tensor& x) { return apply(Elementwise::Erfc, {x}); }
inline Tensor erfinv(const Tensor& x) { return apply(Elementwise::Erfinv, {x}); }
inline Tensor ndtr(const Tensor& x) { return apply(Elementwise::Ndtr, {x}); }
inline Tensor ndtri(const Tensor& x) { return apply(Elementwise::Ndtri, {x}); }
inline Tensor log_ndtr(const Tensor& x) { return apply(Elementwise::LogNdtr, {x}); }
inline Tensor gammaln(const Tensor& x) { return apply(Elementwise::Gammaln, {x}); }
inline Tensor logit(const Tensor& x) { return apply(Elementwise::Logit, {x}); }
inline Tensor log_expit(const Tensor& x) { return apply(Elementwise::LogExpit, {x}); }
inline Tensor entr(const Tensor& x) { return apply(Elementwise::Entr, {x}); }
inline Tensor xlogy(const Tensor& a, const Tensor& b) { return apply(Elementwise::Xlogy, {a, b}); }
inline Tensor xlog1py(const Tensor& a, const Tensor& b) { return apply(Elementwise::Xlog1py, {a, b}); }
inline Tensor rel_entr(const Tensor& a, const Tensor& b) { return apply(Elementwise::RelEntr, {a, b}); }

}  // namespace tilefold

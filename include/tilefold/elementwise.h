#pragma once

#include <cstdint>
#include <optional>

#include "tilefold/export.h"
#include "tilefold/reduce.h"
#include "tilefold/tensor.h"

namespace tilefold {

/// NumPy's universal functions, and Rsqrt, Erf and Sigmoid.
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

}  // namespace tilefold

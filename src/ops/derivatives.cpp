#include "ops/derivatives.h"

#include <array>
#include <numbers>
#include <ranges>

#include "support/fail.h"

namespace tilefold {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::ln10;
using std::numbers::ln2;
using std::numbers::pi;
using std::numbers::sqrt2;

/// The coefficients start with the constant's.
template <size_t Count>
Tensor power_series(const Tensor& x, const std::array<double, Count>& coefficients) {
  Tensor total = coefficients.back();
  for (const double coefficient : coefficients | std::views::reverse | std::views::drop(1))
    total = total * x + coefficient;
  return total;
}

/// `1 - sigmoid(x)` would lose its digits where the sigmoid is near 1. On a CPU the two factors share one exponential.
Tensor sigmoid_slope(const Tensor& x) { return sigmoid(x) * sigmoid(-x); }

/// `a / b`, and 0 wherever `is_zero`, also in later derivatives.
Tensor quotient_unless(const Tensor& is_zero, const Tensor& a, const Tensor& b) {
  return where(is_zero, 0, a / where(is_zero, 1, b));
}

/// The plain formula cancels near 0, where the Taylor series takes over.
Tensor sinc_slope(const Tensor& x, const Tensor& value) {
  constexpr std::array kTaylor = {-1.0 / 3,       1.0 / 30,        -1.0 / 840,        1.0 / 45360,
                                  -1.0 / 3991680, 1.0 / 518918400, -1.0 / 93405312000};
  const Tensor is_small = abs(x) < 0.15;
  const Tensor angle = pi * where(is_small, x, 0);
  return where(is_small, pi * angle * power_series(square(angle), kTaylor),
               quotient_unless(is_small, cos(pi * x) - value, x));
}

Tensor normal_density(const Tensor& x) { return exp(-0.5 * square(x)) * (inv_sqrtpi / sqrt2); }

/// In the far tail the density and the distribution both vanish, and Laplace's continued fraction gives their ratio.
Tensor log_ndtr_slope(const Tensor& x) {
  constexpr int kDepth = 20;
  const Tensor is_far = x < -6;
  const Tensor distance = where(is_far, -x, 6);
  Tensor ratio = distance;
  for (int level = kDepth; level > 0; --level) ratio = distance + level / ratio;
  const Tensor near = where(is_far, 0, x);
  return where(is_far, ratio, normal_density(near) / ndtr(near));
}

/// Reflects to the right of 1/2, and steps on from there to where the asymptotic series has all digits of a float64.
Tensor digamma(const Tensor& x) {
  constexpr int kSteps = 10;
  constexpr std::array kAsymptotic = {0.0, 1.0 / 12, -1.0 / 120, 1.0 / 252, -1.0 / 240, 1.0 / 132, -691.0 / 32760};
  const Tensor is_reflected = x < 0.5;
  const Tensor right = where(is_reflected, 1 - x, x);
  const Tensor far = right + kSteps;
  Tensor value = log(far) - 0.5 / far - power_series(square(reciprocal(far)), kAsymptotic);
  for (int step = kSteps - 1; step >= 0; --step) value = value - reciprocal(right + step);
  return value - quotient_unless(!is_reflected, pi, tan(pi * where(is_reflected, x - rint(x), 0.25)));
}

/// Two equal infinities share alike.
Tensor share_of_exponentials(const Tensor& own, const Tensor& other, double scale) {
  return sigmoid(where(own == other && isinf(own), 0, own - other) * scale);
}

Tensor extreme_share(const ElementwiseUse& use, bool is_first) {
  const bool is_max = use.function == Elementwise::Maximum || use.function == Elementwise::Fmax;
  const Tensor& a = use.operands[is_max ? 0 : 1];
  const Tensor& b = use.operands[is_max ? 1 : 0];
  const Tensor& g = use.cotangent;
  if (use.function == Elementwise::Fmax || use.function == Elementwise::Fmin) {
    const Tensor takes_first = a >= b || isnan(use.operands[1]);
    return where(is_first ? takes_first : !takes_first, g, 0);
  }
  if (use.is_clipping) return where(is_first ? a >= b : a < b, g, 0);
  return where(is_first ? a < b : a > b, 0, where(a == b, g * 0.5, g));
}

Tensor power_slope(const Tensor& base, const Tensor& exponent, const Tensor& value, bool is_base) {
  if (is_base) return exponent * power(base, where(exponent == 0 && base == 0, 0, exponent - 1));
  return value * log(where(base == 0 && exponent >= 0, 1, base));
}

}  // namespace

std::optional<Tensor> chained_derivative(const ElementwiseUse& use, size_t operand) {
  const bool is_first = operand == 0;
  const Tensor& x = use.operands.front();
  const Tensor& b = use.operands.back();
  const Tensor& own = is_first ? x : b;
  const Tensor& other = is_first ? b : x;
  const Tensor& y = use.result;
  const Tensor& g = use.cotangent;
  using enum Elementwise;
  switch (use.function) {
    case Positive:
    case ModfFraction:
    case Add: return g;
    case Negative: return -g;
    case Subtract: return is_first ? g : -g;
    case Multiply: return g * other;
    case Divide: return is_first ? g / b : -g * (y / b);
    case Abs:
    case Fabs: return g * sign(x);
    case Square: return g * (2 * x);
    case Reciprocal: return -g * y * y;
    case Sqrt: return g / (2 * y);
    case Rsqrt: return -0.5 * g * y * y * y;
    case Cbrt: return g / (3 * square(y));
    case Power:
    case FloatPower: return g * power_slope(x, b, y, is_first);
    case Hypot: return g * quotient_unless(y == 0, own, y);

    case Exp: return g * y;
    case Exp2: return g * y * ln2;
    case Expm1: return g * exp(x);
    case Log: return g / x;
    case Log2: return g / x * (1 / ln2);
    case Log10: return g / x * (1 / ln10);
    case Log1p: return g / (1 + x);
    case Logaddexp: return g * share_of_exponentials(own, other, 1);
    case Logaddexp2: return g * share_of_exponentials(own, other, ln2);
    case Sigmoid: return g * sigmoid_slope(x);
    case LogExpit: return g * sigmoid(-x);
    case Logit: return g / (x * where(x < 0 || x > 1, std::numeric_limits<double>::quiet_NaN(), 1 - x));

    case Sin: return g * cos(x);
    case Cos: return -g * sin(x);
    case Tan: return g * (1 + square(y));
    case Sinc: return g * sinc_slope(x, y);
    case Arcsin: return g * rsqrt((1 - x) * (1 + x));
    case Arccos: return -g * rsqrt((1 - x) * (1 + x));
    case Arctan: return g / (1 + square(x));
    case Arctan2: {
      const Tensor length = hypot(x, b);
      return g * quotient_unless(length == 0, quotient_unless(length == 0, is_first ? b : -x, length), length);
    }
    case Degrees: return degrees(g);
    case Radians: return radians(g);
    case Sinh: return g * cosh(x);
    case Cosh: return g * sinh(x);
    case Tanh: return g * (4 * sigmoid_slope(2 * x));
    case Arcsinh: return g / hypot(x, 1);
    case Arccosh: return g * rsqrt(x - 1) * rsqrt(x + 1);
    case Arctanh: return g / ((1 - x) * (1 + x));

    case Erf: return g * (exp(-square(x)) * (2 * inv_sqrtpi));
    case Erfc: return g * (exp(-square(x)) * (-2 * inv_sqrtpi));
    case Erfinv: return g * (exp(square(y)) * (0.5 / inv_sqrtpi));
    case Ndtr: return g * normal_density(x);
    case Ndtri: return g / normal_density(y);
    case LogNdtr: return g * log_ndtr_slope(x);
    case Gammaln: return g * digamma(x);
    case Entr: return -g * (1 + log(x));
    case Xlogy: return g * (is_first ? log(where(x == 0 && b <= 0, 1, b)) : quotient_unless(x == 0 && b == 0, x, b));
    case Xlog1py:
      return g * (is_first ? log1p(where(x == 0 && b <= -1, 0, b)) : quotient_unless(x == 0 && b == -1, x, 1 + b));
    case RelEntr: return is_first ? g * (log(x / b) + 1) : -g * quotient_unless(x == 0 && b == 0, x, b);

    case Minimum:
    case Maximum:
    case Fmin:
    case Fmax: return extreme_share(use, is_first);
    case Remainder: return is_first ? g : -g * floor_divide(x, b);
    case Fmod: return is_first ? g : -g * rint((x - y) / b);
    case Copysign: return is_first ? std::optional(g * sign(x) * copysign(1, b)) : std::nullopt;
    case Heaviside: return is_first ? std::nullopt : std::optional(where(x == 0, g, 0));
    case Nextafter: return is_first ? std::optional(g) : std::nullopt;
    case Ldexp: return ldexp(g, astype(b, DType::Int32));
    case FrexpMantissa: return ldexp(g, -frexp(x).second);

    // Steps, and the functions that give no floats.
    case Sign:
    case Floor:
    case Ceil:
    case Trunc:
    case Rint:
    case FloorDivide:
    case ModfWhole:
    case Spacing:
    case Isnan:
    case Isinf:
    case Isfinite:
    case Signbit:
    case LogicalNot:
    case Invert:
    case Equal:
    case NotEqual:
    case Less:
    case LessEqual:
    case Greater:
    case GreaterEqual:
    case LogicalAnd:
    case LogicalOr:
    case LogicalXor:
    case BitwiseAnd:
    case BitwiseOr:
    case BitwiseXor:
    case LeftShift:
    case RightShift:
    case BitwiseCount:
    case FrexpExponent:
    case Gcd:
    case Lcm: return std::nullopt;
  }
  unreachable();
}

}  // namespace tilefold

// Complex functions, written with real ones. Each keeps its error small beside the magnitude of its result, avoids
// overflow on the way, and has the branch cuts and the signs of zero of C99.

#include "tilefold/complex.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/arrays/shapes.h"
#include "ops/elementwise.h"
#include "ops/lowering.h"
#include "ops/numbers.h"
#include "ops/pullback.h"
#include "scalar/float_parts.h"
#include "scalar/promotion.h"
#include "support/fail.h"

namespace tilefold {
namespace {

/// `a * b + c`, rounded once.
struct MultiplyAdd {
  static constexpr std::string_view kName = "multiply_add";
  static constexpr OperationKind kKind = OperationKind::Pointwise;

  TensorType infer() const {
    return {common_dtype(operands), common_shape(operands), std::ranges::all_of(operands, &Tensor::is_weak)};
  }
  Term lower(Lowering& to) const {
    Terms terms;
    for (const Tensor& operand : operands) terms.push_back(to.promoted(operand, common_dtype(operands)));
    return to.graph().map(terms, [](const Values& v) { return fma(v[0], v[1], v[2]); });
  }
  void pull_back(Pullback& back) const { back.through({operands[0] * operands[1] + operands[2]}); }

  Tensors operands;
};

Tensor multiply_add(const Tensor& a, const Tensor& b, const Tensor& c) {
  return is_float(common_dtype({a, b, c})) ? record(MultiplyAdd{{a, b, c}}) : a * b + c;
}

/// Smith's method divides by the larger part of a divisor first, so that no square can overflow.
struct SmithDivisor {
  explicit SmithDivisor(const Complex& z)
      : is_wide(abs(z.real) >= abs(z.imag)),
        larger(where(is_wide, z.real, z.imag)),
        smaller(where(is_wide, z.imag, z.real)),
        ratio(smaller / larger),
        size(larger + smaller * ratio) {}

  Tensor is_wide;
  Tensor larger;
  Tensor smaller;
  Tensor ratio;
  Tensor size;  ///< The squared magnitude over the larger part.
};

bool is_single(const Complex& z) { return z.real.dtype() != DType::Float64; }
Tensor has_infinity(const Complex& z) { return isinf(z.real) || isinf(z.imag); }
Complex times_i(const Complex& z) { return {-z.imag, z.real}; }
Complex over_i(const Complex& z) { return {z.imag, -z.real}; }
Complex scaled(const Complex& z, const Tensor& factor) { return {z.real * factor, z.imag * factor}; }
Complex one_like(const Complex& z) { return {astype(1, z.real.dtype()), astype(0, z.real.dtype())}; }

/// Beyond this, e^x is near overflow, although e^x * cos(y) may not be.
double largest_exponent(const Complex& z) { return is_single(z) ? 88 : 709; }

/// sinh z or cosh z. For a large x, both real functions are twice their own square at x / 2.
Complex hyperbolic(const Complex& z, bool is_sine) {
  const auto& [x, y] = z;
  const Tensor is_large = abs(x) > largest_exponent(z);
  const Tensor reduced = where(is_large, x * 0.5, x);
  const Tensor rest = where(is_large, 2 * cosh(reduced), 1);
  const Tensor real = (is_sine ? sinh(reduced) : cosh(reduced)) * cos(y) * rest;
  const Tensor other = is_sine ? cosh(reduced) : sinh(reduced);
  const Tensor imag = where(y == 0, y * copysign(1, other), other * sin(y) * rest);
  // Where y has no sine, a part still has a value if its size alone decides it.
  const Tensor is_lost = !isfinite(y);
  return {where(is_lost && (isinf(x) || (is_sine && x == 0)), is_sine ? x : abs(x), real),
          is_sine ? imag : where(is_lost && x == 0, x, imag)};
}

/// Kahan's formula.
Complex complex_tanh(const Complex& z) {
  const auto& [x, y] = z;
  const Tensor t = tan(y);
  const Tensor s = sinh(x);
  const Tensor beta = 1 + t * t;
  const Tensor denominator = 1 + beta * s * s;
  const Tensor is_flat = abs(x) > (is_single(z) ? 10 : 22);
  const Tensor tail = where(isinf(x), copysign(0, where(isfinite(y), t, y)), 4 * t / beta * exp(-2 * abs(x)));
  return {where(is_flat && (isfinite(y) || isinf(x)), copysign(1, x),
                where(x == 0, x, beta * sqrt(1 + s * s) * s / denominator)),
          where(y == 0, y, where(is_flat, tail, t / denominator))};
}

/// The inverse functions take the roots of 1 - z and 1 + z, whose products overflow for a huge z. There they grow as
/// log(2z) does.
Tensor is_huge(const Complex& z) { return fmax(abs(z.real), abs(z.imag)) > (is_single(z) ? 0x1p30 : 0x1p200); }
Tensor log_of_twice(const Complex& z) { return log(abs(scaled(z, 0.5))) + 2 * std::numbers::ln2; }

Complex complex_arcsin(const Complex& z) {
  const auto& [x, y] = z;
  const Complex a = sqrt(Complex{1 - x, -y});
  const Complex b = sqrt(Complex{1 + x, y});
  const Complex usual = {arctan2(x, a.real * b.real - a.imag * b.imag), arcsinh(a.real * b.imag - a.imag * b.real)};
  const Complex found = where(is_huge(z), {arctan2(x, abs(y)), copysign(log_of_twice(z), y)}, usual);
  return {where(x == 0, x, found.real), found.imag};
}

Complex complex_arccos(const Complex& z) {
  const auto& [x, y] = z;
  const Complex a = sqrt(Complex{1 - x, -y});
  const Complex b = sqrt(Complex{1 + x, y});
  const Complex usual = {2 * arctan2(a.real, b.real), arcsinh(b.real * a.imag - b.imag * a.real)};
  const Complex found = where(is_huge(z), {arctan2(abs(y), x), copysign(log_of_twice(z), -y)}, usual);
  return {where(x == 0, std::numbers::pi / 2, found.real), found.imag};
}

Complex complex_arccosh(const Complex& z) {
  const Complex turned = complex_arccos(z);
  return {abs(turned.imag), copysign(turned.real, z.imag)};
}

Complex complex_arctanh(const Complex& z) {
  const Tensor x = abs(z.real);
  const Tensor& y = z.imag;
  const Tensor distance = hypot(1 - x, y);
  const Tensor ratio = 2 * sqrt(x) / distance;
  // Next to the pole, the square of that ratio would overflow.
  const Tensor real = where(ratio > 0x1p30, log(ratio) / 2, log1p(4 * x / distance / distance) / 4);
  const Complex usual = {real, arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
  const Complex far = {where(has_infinity(z), 0, x / distance / distance),
                       where(isnan(y), y, copysign(std::numbers::pi / 2, y))};
  const Complex found = where(is_huge(z) && !(isnan(x) && isfinite(y)), far, usual);
  return {copysign(where(x == 0, x, found.real), z.real), found.imag};
}

Complex complex_expm1(const Complex& z) {
  const Tensor half_sine = sin(z.imag / 2);
  return {expm1(z.real) * cos(z.imag) - 2 * half_sine * half_sine, exp(z.real) * sin(z.imag)};
}

/// Adding 1 would round away the digits of a small real part.
Complex complex_log1p(const Complex& z) {
  const auto& [x, y] = z;
  const Complex plain = log(Complex{x + 1, y});
  return {where(abs(x) < 0.25 && abs(y) < 0.25, log1p(x * (2 + x) + y * y) / 2, plain.real), plain.imag};
}

/// Dividing each part by itself keeps a zero where the other part overflows. Zero gives inf + NaN j, as in `1 / z`.
Complex complex_reciprocal(const Complex& z) {
  const SmithDivisor by(z);
  const Tensor real = where(by.is_wide, 1, by.ratio) / by.size;
  return {where((z.real == 0) & (z.imag == 0), 1 / abs(z.real), real), -where(by.is_wide, by.ratio, 1) / by.size};
}

/// By squaring, which is exact where the products are.
Complex whole_power(const Complex& z, int64_t exponent) {
  if (exponent < 0) return one_like(z) / whole_power(z, -exponent);
  if (exponent < 2) return exponent == 1 ? z : one_like(z);
  const Complex rest = whole_power(z * z, exponent / 2);
  return exponent % 2 == 0 ? rest : z * rest;
}

Complex complex_sign(const Complex& z) {
  const Tensor size = abs(z);
  const auto part = [&](const Tensor& own, const Tensor& other) {
    return where(size == 0, 0,
                 where(isinf(size), where(isinf(own), where(isinf(other), kNaN, sign(own)), 0), own / size));
  };
  return {part(z.real, z.imag), part(z.imag, z.real)};
}

using Complexes = std::vector<Complex>;

struct ComplexForm {
  Elementwise function;
  size_t arity;
  Complex (*body)(const Complexes&);
};

constexpr auto kComplexForms = std::to_array<ComplexForm>({
    {Elementwise::Negative, 1, [](const Complexes& z) { return -z[0]; }},
    {Elementwise::Positive, 1, [](const Complexes& z) { return z[0]; }},
    {Elementwise::Sign, 1, [](const Complexes& z) { return complex_sign(z[0]); }},
    {Elementwise::Square, 1, [](const Complexes& z) { return z[0] * z[0]; }},
    {Elementwise::Reciprocal, 1, [](const Complexes& z) { return complex_reciprocal(z[0]); }},
    {Elementwise::Rint, 1, [](const Complexes& z) { return Complex{rint(z[0].real), rint(z[0].imag)}; }},
    {Elementwise::Sqrt, 1, [](const Complexes& z) { return sqrt(z[0]); }},
    {Elementwise::Exp, 1, [](const Complexes& z) { return exp(z[0]); }},
    {Elementwise::Exp2, 1, [](const Complexes& z) { return exp(scaled(z[0], std::numbers::ln2)); }},
    {Elementwise::Expm1, 1, [](const Complexes& z) { return complex_expm1(z[0]); }},
    {Elementwise::Log, 1, [](const Complexes& z) { return log(z[0]); }},
    {Elementwise::Log2, 1, [](const Complexes& z) { return scaled(log(z[0]), std::numbers::log2e); }},
    {Elementwise::Log10, 1, [](const Complexes& z) { return scaled(log(z[0]), std::numbers::log10e); }},
    {Elementwise::Log1p, 1, [](const Complexes& z) { return complex_log1p(z[0]); }},
    {Elementwise::Sinh, 1, [](const Complexes& z) { return hyperbolic(z[0], true); }},
    {Elementwise::Cosh, 1, [](const Complexes& z) { return hyperbolic(z[0], false); }},
    {Elementwise::Tanh, 1, [](const Complexes& z) { return complex_tanh(z[0]); }},
    {Elementwise::Sin, 1, [](const Complexes& z) { return over_i(hyperbolic(times_i(z[0]), true)); }},
    {Elementwise::Cos, 1, [](const Complexes& z) { return hyperbolic(times_i(z[0]), false); }},
    {Elementwise::Tan, 1, [](const Complexes& z) { return over_i(complex_tanh(times_i(z[0]))); }},
    {Elementwise::Arcsin, 1, [](const Complexes& z) { return complex_arcsin(z[0]); }},
    {Elementwise::Arccos, 1, [](const Complexes& z) { return complex_arccos(z[0]); }},
    {Elementwise::Arctan, 1, [](const Complexes& z) { return over_i(complex_arctanh(times_i(z[0]))); }},
    {Elementwise::Arcsinh, 1, [](const Complexes& z) { return over_i(complex_arcsin(times_i(z[0]))); }},
    {Elementwise::Arccosh, 1, [](const Complexes& z) { return complex_arccosh(z[0]); }},
    {Elementwise::Arctanh, 1, [](const Complexes& z) { return complex_arctanh(z[0]); }},
    {Elementwise::Add, 2, [](const Complexes& z) { return z[0] + z[1]; }},
    {Elementwise::Subtract, 2, [](const Complexes& z) { return z[0] - z[1]; }},
    {Elementwise::Multiply, 2, [](const Complexes& z) { return z[0] * z[1]; }},
    {Elementwise::Divide, 2, [](const Complexes& z) { return z[0] / z[1]; }},
    {Elementwise::Power, 2, [](const Complexes& z) { return power(z[0], z[1]); }},
});

Tensors multiply_parts(const Tensors& a, const Tensors& b) {
  const auto [real, imag] = Complex{a[0], a[1]} * Complex{b[0], b[1]};
  return {real, imag};
}

}  // namespace

bool has_complex_form(Elementwise function) {
  return std::ranges::count(kComplexForms, function, &ComplexForm::function) > 0;
}

Complex apply(Elementwise function, const std::vector<Complex>& operands) {
  const auto* const form = std::ranges::find(kComplexForms, function, &ComplexForm::function);
  if (form == kComplexForms.end() || form->arity != operands.size())
    fail<TypeError>("the function does not take {} complex operands", operands.size());
  return form->body(operands);
}

// These are NumPy's roundings on a processor with FMA. They also decide which parts of an overflow are NaN.
Complex operator*(const Complex& a, const Complex& b) {
  return {multiply_add(a.real, b.real, -(a.imag * b.imag)), multiply_add(a.real, b.imag, a.imag * b.real)};
}

Complex operator/(const Complex& a, const Complex& b) {
  const SmithDivisor by(b);
  const Tensor is_zero = by.larger == 0 && by.is_wide;
  const Complex along = {a.real + a.imag * by.ratio, a.imag - a.real * by.ratio};
  const Complex across = {a.real * by.ratio + a.imag, a.imag * by.ratio - a.real};
  return scaled(where(is_zero, a, where(by.is_wide, along, across)), 1 / where(is_zero, 0, by.size));
}

Complex exp(const Complex& z) {
  const auto& [x, y] = z;
  const Tensor is_large = x > largest_exponent(z);
  const Tensor size = exp(where(is_large, x * 0.5, x));
  const Tensor rest = where(is_large, size, 1);
  const Tensor is_lost = isinf(x) && !isfinite(y);
  return {where(is_lost, size, size * cos(y) * rest),
          where(y == 0, y, where(is_lost && x < 0, copysign(0, y), size * sin(y) * rest))};
}

Complex log(const Complex& z) {
  const Tensor larger = maximum(abs(z.real), abs(z.imag));
  const Tensor smaller = minimum(abs(z.real), abs(z.imag));
  // The magnitude of the largest numbers overflows, and that of the smallest has few digits.
  const Tensor shift = where(larger > 0x1p100, -2, where(larger < 0x1p-100, 64, 0));
  const Tensor exponent = astype(shift, z.real.dtype());
  const Tensor size = abs(scaled(z, where(exponent < 0, 0.25, where(exponent > 0, astype(0x1p64, z.real.dtype()), 1))));
  const Tensor is_near_one = size > 0.75 && size < 1.5;
  return {where(is_near_one, log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2,
                log(size) - exponent * std::numbers::ln2),
          angle(z)};
}

Complex sqrt(const Complex& z) {
  const auto& [x, y] = z;
  const Tensor larger = fmax(abs(x), abs(y));
  const Tensor root_of_scale = where(larger > 0x1p100, 0.5, where(larger < 0x1p-100, astype(0x1p32, x.dtype()), 1));
  const Complex safe = scaled(z, root_of_scale * root_of_scale);
  const Tensor main = sqrt((abs(safe.real) + abs(safe)) * 0.5);
  const Tensor major = where(isinf(y), abs(y), main / root_of_scale);
  const Tensor minor = where(isinf(y) || (x == 0 && y == 0), abs(y), abs(y) / (2 * major));
  return {where(x < 0, minor, major), copysign(where(x < 0, major, minor), y)};
}

Complex power(const Complex& z, const Complex& exponent) {
  constexpr int64_t kMaxWholeExponent = 99;
  const Tensor is_whole =
      exponent.imag == 0 && floor(exponent.real) == exponent.real && abs(exponent.real) <= kMaxWholeExponent;
  const bool multiplies = is_whole.is_known() && holds_in_this_call(is_whole);
  const Complex general =
      multiplies ? whole_power(z, std::llround(guarded_value(exponent.real).as_double())) : exp(exponent * log(z));
  const Tensor of_zero = where(exponent.real > 0, astype(0, z.real.dtype()), kNaN);
  return where(exponent == Complex{0}, one_like(z), where(z == Complex{0}, {of_zero, of_zero}, general));
}

// Beside an infinity, `hypot` would ignore a NaN.
Tensor stddev(const Complex& z, const TensorReduceArgs& args) {
  const Tensor real = stddev(z.real, args);
  const Tensor imag = stddev(z.imag, args);
  return where(isnan(real + imag), real + imag, hypot(real, imag));
}

Complex prod(const Complex& z, const Axes& axis, bool keepdims) {
  const Complex one = one_like(z);
  const Tensors parts = reduce(multiply_parts, {z.real, z.imag}, {one.real, one.imag}, axis, keepdims, true);
  return {parts[0], parts[1]};
}

Complex cumulative_prod(const Complex& z, int64_t axis) {
  const Tensors parts = scan(multiply_parts, {z.real, z.imag}, axis);
  return {parts[0], parts[1]};
}

}  // namespace tilefold

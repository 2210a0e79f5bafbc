// Complex numbers, inside a fused function. A complex array is two real ones, so every back end that has the real
// operations has these. They follow NumPy 2.

#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <vector>

#include "tilefold/elementwise.h"
#include "tilefold/reduce.h"
#include "tilefold/scan.h"
#include "tilefold/view.h"

namespace tilefold {

/// The parts are floats of one dtype, and broadcast together.
struct Complex {
  Tensor real;
  Tensor imag = 0.0;
};

/// The two parts of a dense row-major array, as arguments or as `out` of a fused function.
template <class Real>
std::pair<MutableView, MutableView> parts_of(std::complex<Real>* data, const Dims& shape) {
  MutableView real(reinterpret_cast<Real*>(data), shape);
  for (int64_t axis = 0; axis < shape.size(); ++axis) real.stride_bytes[axis] *= 2;
  MutableView imag = real;
  imag.data = reinterpret_cast<Real*>(data) + 1;
  return {real, imag};
}

/// Whether `apply` takes the function: arithmetic, roots, powers, and the exponential, logarithmic, circular and
/// hyperbolic functions and their inverses.
TILEFOLD_API bool has_complex_form(Elementwise function);
TILEFOLD_API Complex apply(Elementwise function, const std::vector<Complex>& operands);

inline Complex operator-(const Complex& z) { return {-z.real, -z.imag}; }
inline Complex operator+(const Complex& a, const Complex& b) { return {a.real + b.real, a.imag + b.imag}; }
inline Complex operator-(const Complex& a, const Complex& b) { return {a.real - b.real, a.imag - b.imag}; }
TILEFOLD_API Complex operator*(const Complex& a, const Complex& b);
TILEFOLD_API Complex operator/(const Complex& a, const Complex& b);
inline Tensor operator==(const Complex& a, const Complex& b) { return a.real == b.real && a.imag == b.imag; }

inline Complex conj(const Complex& z) { return {z.real, -z.imag}; }
inline Tensor abs(const Complex& z) { return hypot(z.real, z.imag); }
inline Tensor angle(const Complex& z) { return arctan2(z.imag, z.real); }
inline Complex where(const Tensor& condition, const Complex& a, const Complex& b) {
  return {where(condition, a.real, b.real), where(condition, a.imag, b.imag)};
}
TILEFOLD_API Complex exp(const Complex& z);
TILEFOLD_API Complex log(const Complex& z);
TILEFOLD_API Complex sqrt(const Complex& z);
TILEFOLD_API Complex power(const Complex& z, const Complex& exponent);

// For these, the parts must have one shape.

inline Complex sum(const Complex& z, const TensorReduceArgs& args = {}) {
  return {sum(z.real, args), sum(z.imag, args)};
}
inline Complex mean(const Complex& z, const TensorReduceArgs& args = {}) {
  return {mean(z.real, args), mean(z.imag, args)};
}
/// The mean of the squared magnitudes of the deviations.
inline Tensor var(const Complex& z, const TensorReduceArgs& args = {}) { return var(z.real, args) + var(z.imag, args); }
TILEFOLD_API Tensor stddev(const Complex& z, const TensorReduceArgs& args = {});
TILEFOLD_API Complex prod(const Complex& z, const Axes& axis = {}, bool keepdims = false);
inline Complex cumulative_sum(const Complex& z, int64_t axis) {
  return {cumsum(z.real, {axis}), cumsum(z.imag, {axis})};
}
TILEFOLD_API Complex cumulative_prod(const Complex& z, int64_t axis);
inline Complex matmul(const Complex& a, const Complex& b) {
  return {matmul(a.real, b.real) - matmul(a.imag, b.imag), matmul(a.real, b.imag) + matmul(a.imag, b.real)};
}

}  // namespace tilefold

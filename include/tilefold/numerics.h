// Differences, integrals and the like, inside a fused function. Each follows its namesake in NumPy 2.

#pragma once

#include <cstdint>
#include <optional>

#include "tilefold/elementwise.h"
#include "tilefold/tensor.h"

namespace tilefold {

TILEFOLD_API Tensor diff(const Tensor& x, int64_t axis = -1);
/// Along one axis. `spacing` is a number, or a vector of coordinates. `edge_order` is 1 or 2.
TILEFOLD_API Tensor gradient(const Tensor& y, int64_t axis, const Tensor& spacing = 1, int64_t edge_order = 1);
/// `widths` broadcasts to the intervals between the elements.
TILEFOLD_API Tensor trapezoid(const Tensor& y, const Tensor& widths = 1.0, int64_t axis = -1);
/// The highest power comes first.
TILEFOLD_API Tensor polyval(const Tensors& coefficients, const Tensor& x);
/// The choice that goes with the first condition which holds.
TILEFOLD_API Tensor select(const Tensors& conditions, const Tensors& choices, const Tensor& otherwise = 0);
TILEFOLD_API Tensor isclose(const Tensor& a, const Tensor& b, const Tensor& rtol = 1e-5, const Tensor& atol = 1e-8,
                            bool equal_nan = false);
inline Tensor isposinf(const Tensor& x) { return isinf(x) && x > 0; }
inline Tensor isneginf(const Tensor& x) { return isinf(x) && x < 0; }
/// By default, infinities become the largest finite values.
TILEFOLD_API Tensor nan_to_num(const Tensor& x, const Tensor& nan = 0.0, const std::optional<Tensor>& posinf = {},
                               const std::optional<Tensor>& neginf = {});
/// Ties go to the even neighbour, unlike those of `std::round`.
TILEFOLD_API Tensor round(const Tensor& x, int64_t decimals = 0);

inline Tensor ptp(const Tensor& x, const TensorReduceArgs& args = {}) { return max(x, args) - min(x, args); }
/// `weights` broadcasts to `x`. A call fails if they add up to 0.
TILEFOLD_API Tensor average(const Tensor& x, const Tensor& weights, const TensorReduceArgs& args = {});

}  // namespace tilefold

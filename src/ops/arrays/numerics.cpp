#include "tilefold/numerics.h"

#include <ranges>

#include "ops/arrays/shapes.h"
#include "ops/elementwise.h"
#include "ops/numbers.h"
#include "ops/views.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/sequence.h"
#include "tilefold/building.h"
#include "tilefold/reduce.h"

namespace tilefold {
namespace {

/// Three neighbouring points, and the two steps between them.
struct Parabola {
  Tensor slope_at_first() const {
    return -(2 * h0 + h1) / (h0 * (h0 + h1)) * y0 + (h0 + h1) / (h0 * h1) * y1 - h0 / (h1 * (h0 + h1)) * y2;
  }
  Tensor slope_at_middle() const {
    return -h1 / (h0 * (h0 + h1)) * y0 + (h1 - h0) / (h0 * h1) * y1 + h0 / (h1 * (h0 + h1)) * y2;
  }
  Tensor slope_at_last() const {
    return h1 / (h0 * (h0 + h1)) * y0 - (h0 + h1) / (h0 * h1) * y1 + (2 * h1 + h0) / (h1 * (h0 + h1)) * y2;
  }

  Tensor y0, y1, y2;
  Tensor h0, h1;
};

Tensor as_floats(const Tensor& x) {
  if (x.is_weak()) return x * 1.0;
  return is_float(x.dtype()) ? x : astype(x, DType::Float64);
}

}  // namespace

Tensor diff(const Tensor& x, int64_t axis) {
  const Elementwise difference = x.dtype() == DType::Bool ? Elementwise::NotEqual : Elementwise::Subtract;
  return apply(difference, {slice(x, axis, 1), slice(x, axis, {}, -1)});
}

Tensor gradient(const Tensor& y, int64_t axis, const Tensor& spacing, int64_t edge_order) {
  if (edge_order != 1 && edge_order != 2) fail<ValueError>("edge_order is {}; expected 1 or 2", edge_order);
  if (y.dtype() == DType::Bool) throw TypeError("gradient does not take bool");
  axis = normalize_axis(axis, y.rank());
  const Tensor length = y.extent(axis);
  require(length > edge_order, "elements along an axis are too few for a gradient", length);
  const bool is_even = spacing.rank() == 0;
  if (!is_even) {
    check_is_vector(spacing, "the spacing");
    require(spacing.extent(0) == length, "coordinates are given, for an axis of another length", spacing.extent(0));
  }
  const Tensor values = as_floats(y);
  const Tensor steps = is_even ? as_floats(spacing) : along_axis(diff(as_floats(spacing)), axis, y.rank());
  const auto part = [&](const Tensor& x, const Tensor& first, const Tensor& count) {
    return x.rank() == 0 ? x : slice(x, axis, first, first + count);
  };
  const auto parabolas = [&](const Tensor& first, const Tensor& count) {
    return Parabola{part(values, first, count), part(values, first + 1, count), part(values, first + 2, count),
                    part(steps, first, count), part(steps, first + 1, count)};
  };
  const auto chord = [&](const Tensor& first) { return diff(part(values, first, 2), axis) / part(steps, first, 1); };
  const Parabola inner = parabolas(0, length - 2);
  // Between even steps the middle point has no weight, and a NaN there must not count.
  const Tensor central = (inner.y2 - inner.y0) / (2 * inner.h0);
  const Tensors slopes = {edge_order == 1 ? chord(0) : parabolas(0, 1).slope_at_first(),
                          is_even ? central : where(all(steps == part(steps, 0, 1)), central, inner.slope_at_middle()),
                          edge_order == 1 ? chord(length - 2) : parabolas(length - 3, 1).slope_at_last()};
  return unrounded_as(concatenate(slopes, axis), values.dtype());
}

Tensor trapezoid(const Tensor& y, const Tensor& widths, int64_t axis) {
  return sum(widths * (slice(y, axis, 1) + slice(y, axis, {}, -1)) / 2.0, {.axis = axis});
}

Tensor polyval(const Tensors& coefficients, const Tensor& x) {
  Tensor y = broadcast_like(astype(0, x.dtype()), x, "0");
  for (const Tensor& coefficient : coefficients) y = y * x + coefficient;
  return y;
}

Tensor select(const Tensors& conditions, const Tensors& choices, const Tensor& otherwise) {
  if (conditions.empty() || conditions.size() != choices.size())
    fail<ValueError>("there are {} conditions and {} choices", conditions.size(), choices.size());
  const DType dtype = common_dtype(concat(choices, Tensors{otherwise}));
  Tensor chosen = unrounded_as(otherwise, dtype);
  for (size_t i = conditions.size(); i-- > 0;) {
    check_bools(conditions[i], "a condition");
    chosen = where(conditions[i], unrounded_as(choices[i], dtype), chosen);
  }
  return chosen;
}

Tensor isclose(const Tensor& a, const Tensor& b, const Tensor& rtol, const Tensor& atol, bool equal_nan) {
  const Tensor target = as_floats(b);
  const Tensor is_close = (abs(a - target) <= atol + rtol * abs(target) && isfinite(target)) || a == target;
  return equal_nan ? is_close || (isnan(a) && isnan(target)) : is_close;
}

Tensor nan_to_num(const Tensor& x, const Tensor& nan, const std::optional<Tensor>& posinf,
                  const std::optional<Tensor>& neginf) {
  if (!is_float(x.dtype())) return x;
  const double largest = Number{x.dtype(), Number::highest(x.dtype()).bits - 1}.as_double();
  // A float16 intermediate is held in float32, so it may exceed float16's range without being infinite.
  Tensor result = where(isnan(x), astype(nan, x.dtype()), x);
  result = where(x > largest, astype(posinf.value_or(largest), x.dtype()), result);
  return where(x < -largest, astype(neginf.value_or(-largest), x.dtype()), result);
}

Tensor average(const Tensor& x, const Tensor& weights, const TensorReduceArgs& args) {
  const Tensor values = as_floats(x);
  const Tensor weighted = values * weights;
  const Tensor total = sum(broadcast_like(astype(weights, weighted.dtype()), values, "weights"), args);
  expect(total != 0, "the weights add up to 0");
  return sum(weighted, args) / total;
}

}  // namespace tilefold

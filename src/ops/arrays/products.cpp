// The products and covariances that are written with `tensordot` or with plain arithmetic.

#include <algorithm>

#include "ops/arrays/shapes.h"
#include "ops/elementwise.h"
#include "ops/numbers.h"
#include "ops/views.h"
#include "scalar/promotion.h"
#include "shape/indexing_map.h"
#include "support/fail.h"
#include "support/text.h"
#include "tilefold/building.h"
#include "tilefold/contract.h"
#include "tilefold/reduce.h"

namespace tilefold {
namespace {

Tensor observation_weights(const Tensor& given, const Tensor& variables, std::string_view name) {
  check_is_vector(given, name);
  require(given.extent(0) == variables.extent(1), fmt::format("{} are given, for another number of observations", name),
          given.extent(0));
  expect(!(given < 0), fmt::format("{} cannot be negative", name));
  return astype(given, DType::Float64);
}

}  // namespace

Tensor inner(const Tensor& a, const Tensor& b) {
  const Dims axes = a.rank() == 0 || b.rank() == 0 ? Dims() : Dims{-1};
  return tensordot(a, b, axes, axes);
}

Tensor kron(const Tensor& a, const Tensor& b) {
  const int64_t rank = std::max(a.rank(), b.rank());
  const Tensor left = with_rank(a, rank);
  const Tensor right = with_rank(b, rank);
  Dims outer_places;
  Dims inner_places;
  Tensors shape;
  for (int64_t axis = 0; axis < rank; ++axis) {
    outer_places.push_back(2 * axis);
    inner_places.push_back(2 * axis + 1);
    shape.push_back(left.extent(axis) * right.extent(axis));
  }
  return reshape(expand_dims(left, inner_places) * expand_dims(right, outer_places), shape);
}

Tensor cross(const Tensor& a, const Tensor& b) {
  for (const Tensor& x : {a, b}) require(x.extent(-1) == 3, "is the length of a vector; expected 3", x.extent(-1));
  const auto minor = [&](int64_t i, int64_t j) {
    return pick(a, -1, i) * pick(b, -1, j) - pick(a, -1, j) * pick(b, -1, i);
  };
  return stack({minor(1, 2), minor(2, 0), minor(0, 1)}, -1);
}

Tensor cov(const Tensor& variables, const CovarianceArgs& args) {
  if (variables.rank() != 2)
    fail<ValueError>("the variables have {}; expected 2", counted(variables.rank(), "dimension"));
  const DType dtype = mean_dtype(variables.dtype());
  const Tensor x = unrounded_as(variables, dtype);
  if (!args.frequencies && !args.weights) {
    const Tensor deviations = x - mean(x, {.axis = 1, .keepdims = true});
    return inner(deviations, deviations) * (1 / maximum(x.extent(1) - args.ddof, 0));
  }
  if (args.frequencies) expect(floor(*args.frequencies) == *args.frequencies, "frequencies must be integers");
  const Tensor counts = args.frequencies ? observation_weights(*args.frequencies, x, "frequencies") : 1;
  const Tensor own = args.weights ? observation_weights(*args.weights, x, "weights") : 1;
  const Tensor weights = counts * own;
  const Tensor total = sum(weights);
  expect(total != 0, "the weights add up to 0");
  const Tensor deviations = x - sum(x * weights, {.axis = 1, .keepdims = true}) / total;
  const Tensor freedom = maximum(total - args.ddof * sum(weights * own) / total, 0);
  return astype(inner(deviations, deviations * weights) * (1 / freedom), dtype);
}

// The deviations are scaled first, which needs no second pass over the table of products.
Tensor corrcoef(const Tensor& variables) {
  if (variables.rank() != 2)
    fail<ValueError>("the variables have {}; expected 2", counted(variables.rank(), "dimension"));
  const Tensor x = unrounded_as(variables, mean_dtype(variables.dtype()));
  const Tensor deviations = x - mean(x, {.axis = 1, .keepdims = true});
  const Tensor units = deviations / vector_norm(deviations, {.axis = 1, .keepdims = true});
  return clip(inner(units, units), -1, 1);
}

Tensor dot(const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || b.rank() == 0) return a * b;
  return a.rank() > 1 && b.rank() > 2 ? tensordot(a, b, {-1}, {-2}) : matmul(a, b);
}

Tensor matvec(const Tensor& matrix, const Tensor& vector) {
  if (matrix.rank() < 2 || vector.rank() < 1) throw ValueError("matvec takes a matrix and a vector");
  return pick(matmul(matrix, expand_dims(vector, -1)), -1, 0);
}

Tensor vecdot(const Tensor& a, const Tensor& b, int64_t axis) {
  return pick(matvec(expand_dims(moveaxis(a, axis, -1), -2), moveaxis(b, axis, -1)), -1, 0);
}

}  // namespace tilefold

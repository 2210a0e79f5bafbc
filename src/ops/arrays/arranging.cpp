#include "tilefold/arranging.h"

#include <algorithm>
#include <utility>

#include "ops/arrays/shapes.h"
#include "ops/numbers.h"
#include "support/fail.h"
#include "tilefold/elementwise.h"

namespace tilefold {

Tensor transpose(const Tensor& x) {
  Dims order;
  for (int64_t axis = x.rank(); axis-- > 0;) order.push_back(axis);
  return transpose(x, order);
}

Tensor swapaxes(const Tensor& x, int64_t first, int64_t second) {
  Dims order = list_of(normalize_axes({}, x.rank()));
  std::swap(order[normalize_axis(first, x.rank())], order[normalize_axis(second, x.rank())]);
  return transpose(x, order);
}

Tensor moveaxis(const Tensor& x, const Axes& source, const Axes& destination) {
  if (source.all || destination.all || source.list.size() != destination.list.size())
    throw ValueError("moveaxis needs as many destinations as sources");
  const Dims staying = list_of(normalize_axes({}, x.rank()) & ~normalize_axes(source, x.rank()));
  const Dims free_places = list_of(normalize_axes({}, x.rank()) & ~normalize_axes(destination, x.rank()));
  Dims order(std::vector<int64_t>(x.rank()));
  for (int64_t i = 0; i < source.list.size(); ++i)
    order[normalize_axis(destination.list[i], x.rank())] = source.list[i];
  for (int64_t i = 0; i < staying.size(); ++i) order[free_places[i]] = staying[i];
  return transpose(x, order);
}

Tensor flip(const Tensor& x, const Axes& axes) {
  Tensor flipped = x;
  for (const int64_t axis : list_of(normalize_axes(axes, x.rank()))) flipped = slice(flipped, axis, {}, {}, -1);
  return flipped;
}

Tensor atleast_1d(const Tensor& x) { return x.rank() < 1 ? with_rank(x, 1) : x; }
Tensor atleast_2d(const Tensor& x) { return x.rank() < 2 ? with_rank(x, 2) : x; }

Tensors split(const Tensor& x, int64_t count, int64_t axis) {
  if (count < 1) fail<ValueError>("split cannot make {} parts", count);
  const Tensor length = x.extent(axis);
  require(length % count == 0, fmt::format("elements do not make {} equal parts", count), length);
  Tensors positions;
  while (std::ssize(positions) + 1 < count) positions.push_back(floor_divide(length, count) * (positions.size() + 1));
  return split_at(x, positions, axis);
}

Tensors split_at(const Tensor& x, const Tensors& positions, int64_t axis) {
  Tensors parts;
  std::optional<Tensor> start;
  for (const Tensor& stop : positions) parts.push_back(slice(x, axis, std::exchange(start, stop), stop));
  parts.push_back(slice(x, axis, start));
  return parts;
}

}  // namespace tilefold

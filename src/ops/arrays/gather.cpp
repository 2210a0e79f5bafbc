#include "ops/arrays/gather.h"

#include <algorithm>

#include "graph/shape_rules.h"
#include "ops/arrays/shapes.h"
#include "ops/elementwise.h"
#include "ops/lowering.h"
#include "ops/numbers.h"
#include "ops/views.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {
namespace {

/// As GatherNode.
struct Gather {
  static constexpr std::string_view kName = "gather";

  TensorType infer() const {
    std::vector<Dims> shapes(indices.size());
    std::ranges::transform(indices, shapes.begin(), shape_of);
    return {table.dtype(), gathered_shape(shape_of(table), axes, shapes)};
  }
  Term lower(Lowering& to) const {
    Terms terms(indices.size());
    std::ranges::transform(indices, terms.begin(), [&](const Tensor& x) { return to[x]; });
    return to.graph().gather(to[table], axes, terms);
  }

  Tensor table;
  Dims axes;
  Tensors indices;
};

}  // namespace

Indices checked(const Tensor& x, Indices indices) {
  auto& [arrays, axes, go_first] = indices;
  if (arrays.empty() || std::ssize(arrays) != axes.size())
    fail<ValueError>("there are {} for the axes {}", counted(std::ssize(arrays), "array"), tuple_text(axes));
  for (int64_t i = 0; i < axes.size(); ++i) {
    axes[i] = normalize_axis(axes[i], x.rank());
    if (i > 0 && axes[i] <= axes[i - 1]) fail<ValueError>("the axes {} do not ascend", tuple_text(axes));
    const Tensor given = arrays[i];
    if (!is_integer(given.dtype())) fail<TypeError>("indices have dtype {}; expected integers", name_of(given.dtype()));
    const Tensor length = x.extent(axes[i]);
    expect((given >= -length) && (given < length), fmt::format("an index is out of bounds for axis {}", axes[i]));
    const Tensor wide = astype(given, DType::Int64);
    arrays[i] = is_signed(given.dtype()) ? where(wide < 0, wide + length, wide) : wide;
  }
  return indices;
}

// The table gets an axis for each dimension of the indices, and the axes that they index are dropped afterwards.
Tensor take_unchecked(const Tensor& x, const Indices& indices) {
  const int64_t added = common_rank(indices.arrays);
  const int64_t place = indices.go_first ? 0 : indices.axes[0];
  const int64_t rank = x.rank() + added;
  Dims dimensions;
  for (int64_t axis = 0; axis < place + added; ++axis) dimensions.push_back(axis < place ? axis : IndexingMap::kNone);
  for (int64_t axis = place; axis < x.rank(); ++axis) dimensions.push_back(axis);
  Gather gather{arranged(x, dimensions)};
  AxisSet kept = normalize_axes({}, rank);
  for (int64_t i = 0; const Tensor& array : indices.arrays) {
    gather.axes.push_back(indices.axes[i] + added);
    gather.indices.push_back(placed_at(array, place + added - array.rank(), rank));
    kept.reset(gather.axes[i++]);
  }
  return arranged(record(std::move(gather)), list_of(kept));
}

Tensor take(const Tensor& x, const Indices& indices) { return take_unchecked(x, checked(x, indices)); }

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis) {
  if (indices.rank() != x.rank())
    fail<ValueError>("indices has {}; expected {}, as the array has", counted(indices.rank(), "dimension"), x.rank());
  const Indices own = checked(x, {{indices}, {axis}});
  return record(Gather{x, own.axes, own.arrays});
}

}  // namespace tilefold

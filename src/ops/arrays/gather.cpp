#include "ops/arrays/gather.h"

#include <algorithm>

#include "graph/shape_rules.h"
#include "ops/arrays/scatter.h"
#include "ops/arrays/shapes.h"
#include "ops/elementwise.h"
#include "ops/lowering.h"
#include "ops/numbers.h"
#include "ops/pullback.h"
#include "ops/views.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/sequence.h"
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

  void pull_back(Pullback& back) const {
    const Tensor g = back.cotangent();
    const AxisSet indexed = normalize_axes(axes, table.rank());
    bool picks_once = true;
    for (int64_t axis = 0; axis < g.rank() && picks_once; ++axis)
      picks_once = holds_in_this_call(g.extent(axis) == (indexed[axis] ? Tensor(1) : table.extent(axis)));
    back.add(table, picks_once ? placed(g) : added_up(g));
  }

  /// With one pick from each row, as of a class's logit, the gradient is a comparison, and takes no memory.
  Tensor placed(const Tensor& g) const {
    Tensor gradient = g;
    for (int64_t i = 0; i < axes.size(); ++i)
      gradient = where(along_axis(arange(table.extent(axes[i])), axes[i], g.rank()) == indices[i], gradient, 0);
    return gradient;
  }

  /// Numbers the table's places along all the axes that an index varies along or picks from, and adds by those labels.
  Tensor added_up(const Tensor& g) const {
    Dims labelled;
    Dims others;
    Tensor labels = astype(0, DType::Int64);
    Tensor is_inside = true;
    for (int64_t axis = 0; axis < g.rank(); ++axis) {
      const int64_t own = std::ranges::find(axes, axis) - axes.begin();
      const auto varies = [&](const Tensor& index) { return holds_in_this_call(index.extent(axis) != 1); };
      const bool is_labelled = own < axes.size() || std::ranges::any_of(indices, varies);
      (is_labelled ? labelled : others).push_back(axis);
      if (!is_labelled) continue;
      const Tensor length = table.extent(axis);
      const Tensor index = own < axes.size() ? indices[own] : along_axis(arange(length), axis, g.rank());
      if (own < axes.size()) is_inside = is_inside && index >= 0 && index < length;
      labels = labels * length + index;
    }
    const int64_t count = guarded_value(element_count_of(table, normalize_axes(labelled, g.rank()))).as_signed();
    labels = arranged(where(is_inside, labels, -1), labelled);
    Dims order = labelled;
    for (const int64_t axis : others) order.push_back(axis);
    const Tensor values = astype(transpose(g, order), DType::Float64);
    labels = broadcast_to(labels, slice(extents_of(values), 0, labelled.size()));
    const Tensor sums = reshape(astype(by_label(values, labels, count, Update::Add)[0], g.dtype()),
                                extents_of(transpose(table, order)));
    return transpose(sums, inverse_order(order));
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

Tensor gathered(const Tensor& x, int64_t axis, const Tensor& indices) { return record(Gather{x, {axis}, {indices}}); }

Tensor take(const Tensor& x, const Indices& indices) { return take_unchecked(x, checked(x, indices)); }

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis) {
  if (indices.rank() != x.rank())
    fail<ValueError>("indices has {}; expected {}, as the array has", counted(indices.rank(), "dimension"), x.rank());
  const Indices own = checked(x, {{indices}, {axis}});
  return record(Gather{x, own.axes, own.arrays});
}

}  // namespace tilefold

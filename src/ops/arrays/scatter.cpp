#include "ops/arrays/scatter.h"

#include <algorithm>

#include "algebra/reducers.h"
#include "graph/shape_rules.h"
#include "ops/arrays/gather.h"
#include "ops/arrays/shapes.h"
#include "ops/elementwise.h"
#include "ops/lowering.h"
#include "ops/numbers.h"
#include "ops/statistics/members.h"
#include "ops/views.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

/// The state is (value, whether there is one).
Monoid latest_monoid(DType dtype) {
  Monoid monoid =
      make_monoid({{dtype, 0}, {integer_dtype(false, bytes_of(dtype)), 0}},
                  [](const Values& a, const Values& b) { return Values{select(b[1] != 0, b[0], a[0]), a[1] | b[1]}; });
  monoid.is_commutative = false;
  return monoid;
}

struct Scatter {
  static constexpr std::string_view kName = "scatter";
  static constexpr OperationKind kKind = OperationKind::Summary;

  AxisSet axes() const { return normalize_axes({}, label_rank); }
  AxisSet dropped() const { return axes().reset(0); }

  TensorTypes infer() const {
    const Dims shape = without_axes(grouped_shape(shape_of(values), shape_of(labels), axes(), count), dropped());
    if (update == Update::Replace) return {{values.dtype(), shape}, {DType::Bool, shape}};
    return {{values.dtype(), shape}};
  }

  Monoid monoid(DType dtype) const {
    const bool are_bools = values.dtype() == DType::Bool;
    switch (update) {
      case Update::Replace: return latest_monoid(dtype);
      case Update::Add: return op_monoid(are_bools ? Op::Or : Op::Add, dtype);
      case Update::Multiply: return op_monoid(Op::Mul, dtype);
      case Update::Min: return op_monoid(Op::Min, dtype);
      case Update::Max: return op_monoid(Op::Max, dtype);
    }
    unreachable();
  }

  Terms lower(Lowering& to) const {
    Graph& graph = to.graph();
    const DType held = compute_dtype(values.dtype());
    const Monoid combined = monoid(held == DType::Bool ? DType::UInt8 : held);
    Terms elements = {graph.cast(to[values], combined.identity[0].dtype)};
    if (update == Update::Replace) elements.push_back(graph.constant({combined.identity[1].dtype, 1}));
    elements.push_back(to[labels]);
    const ReduceNode node{.label = std::string(kName),
                          .reducer = monoid_reducer(std::string(kName), combined),
                          .axes = axes(),
                          .group_count = count};
    // The labels lead if the values are only a number, which has no order in memory.
    Terms results = graph.reduce(node, label_rank == values.rank() ? to[labels] : to[values], elements);
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = graph.without_axes(graph.cast(results[i], i == 0 ? held : DType::Bool), dropped());
    return results;
  }

  void pull_back(Pullback& back) const {
    constexpr std::array kSummaryOf = {Summary::Last, Summary::Sum, Summary::Prod, Summary::Min, Summary::Max};
    if (count == 0) return;
    members_of_groups(labels, axes(), count, labels >= 0)
        ->pull_back(back, {kSummaryOf.at(static_cast<size_t>(update)), values});
  }

  Tensor values;
  Tensor labels;
  int64_t label_rank = 0;
  int64_t count = 0;
  Update update = Update::Add;
};

Tensor updated(const Tensor& x, const Tensors& combined, Update update) {
  switch (update) {
    case Update::Replace: return where(combined[1], combined[0], x);
    case Update::Add: return x + combined[0];
    case Update::Multiply: return x * combined[0];
    case Update::Min: return minimum(x, combined[0]);
    case Update::Max: return maximum(x, combined[0]);
  }
  unreachable();
}

/// The axes `first`, and then all others.
Dims leading(Dims first, int64_t rank) {
  for (const int64_t axis : list_of(normalize_axes({}, rank) & ~normalize_axes(first, rank))) first.push_back(axis);
  return first;
}

}  // namespace

Tensors by_label(const Tensor& values, const Tensor& labels, int64_t count, Update update) {
  if (labels.rank() == 0) return by_label(expand_dims(values, 0), expand_dims(labels, 0), count, update);
  return record_all(Scatter{values, placed_at(labels, 0, values.rank()), labels.rank(), count, update});
}

// The indexed axes are moved to the front and numbered in row-major order, which gives each value a label.
Tensor scatter(const Tensor& x, const Indices& indices, const Tensor& values, Update update) {
  const Indices own = checked(x, indices);
  Tensor labels = own.arrays[0];
  Tensor count = x.extent(own.axes[0]);
  for (int64_t i = 1; i < own.axes.size(); ++i) {
    labels = labels * x.extent(own.axes[i]) + own.arrays[i];
    count = count * x.extent(own.axes[i]);
  }
  labels = where(labels < count, labels, -1);

  const Tensor picked = take_unchecked(x, own);
  Dims label_axes;
  for (int64_t i = 0; i < labels.rank(); ++i) label_axes.push_back(i + (own.go_first ? 0 : own.axes[0]));
  const bool rounds = is_float(x.dtype()) && (update == Update::Add || update == Update::Multiply);
  const Tensor spread = broadcast_like(astype(values, rounds ? DType::Float64 : x.dtype()), picked, "values");
  Tensors combined =
      by_label(transpose(spread, leading(label_axes, spread.rank())), labels, guarded_value(count).as_signed(), update);

  const Dims order = leading(own.axes, x.rank());
  for (Tensor& each : combined) each = transpose(reshape(each, extents_of(transpose(x, order))), inverse_order(order));
  return astype(updated(x, combined, update), x.dtype());
}

}  // namespace tilefold

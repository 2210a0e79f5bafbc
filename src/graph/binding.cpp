#include "graph/binding.h"

#include <algorithm>
#include <utility>

#include "runtime/float_mode.h"
#include "scalar/evaluate.h"
#include "support/arithmetic.h"
#include "support/fail.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilefold {
namespace {

using Bound = Binding::Bound;

Bound reduced(const Dims& shape, const ReduceNode& reduce) {
  Bound bound{shape};
  for (const int64_t axis : list_of(reduce.axes)) {
    bound.shape[axis] = 1;
    if (shape[axis] > 0 || !reduce.if_empty) continue;
    fail<ValueError>("the axes {} of shape {} have no elements, and there is no identity{}",
                     tuple_text(list_of(reduce.axes)), tuple_text(shape), *reduce.if_empty);
  }
  return bound;
}

Bound grouped(const Dims& shape, const Dims& labels, AxisSet axes, int64_t groups) {
  Bound bound{shape};
  for (const int64_t axis : list_of(axes)) {
    bound.shape[axis] = std::exchange(groups, 1);
    if (labels[axis] == shape[axis]) continue;
    fail<ValueError>("there are {} for axis {} of shape {}; expected {}", counted(labels[axis], "label"), axis,
                     tuple_text(shape), shape[axis]);
  }
  return bound;
}

Bound scanned(const Dims& shape, const ScanNode& scan) {
  if (scan.window && (scan.window->length < 1 || scan.window->length > shape[scan.axis])) {
    fail<ValueError>("window is {}; expected 1 to {}, the length of axis {}", scan.window->length, shape[scan.axis],
                     scan.axis);
  }
  return {shape};
}

Bound viewed(const Dims& shape, const Dims& dimensions) {
  Bound bound{.view = IndexingMap::arranging(dimensions, shape)};
  for (const int64_t dimension : dimensions)
    bound.shape.push_back(dimension == IndexingMap::kNone ? 1 : shape[dimension]);
  return bound;
}

Bound arranged(const Dims& shape, const Dims& dimensions) {
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1 || std::ranges::count(dimensions, axis) > 0) continue;
    fail<ValueError>("axis {} of shape {} cannot be squeezed out; expected one element", axis, tuple_text(shape));
  }
  return viewed(shape, dimensions);
}

Bound picked(const Dims& shape, int64_t axis, int64_t index) {
  if (index < -shape[axis] || index >= shape[axis]) {
    fail<ValueError>("index {} is out of bounds for axis {} of shape {}", index, axis, tuple_text(shape));
  }
  Bound bound = viewed(shape, list_of(normalize_axes({}, shape.size()).reset(axis)));
  if (bound.view) bound.view->origin[axis] = index < 0 ? index + shape[axis] : index;
  return bound;
}

Bound broadcast(const Dims& shape, const Dims& target, std::string_view name) {
  if (!broadcasts_to(shape, target) || std::ranges::any_of(target, [](int64_t extent) { return extent < 0; })) {
    fail<ValueError>("{} has shape {}, which does not broadcast to {}", name, tuple_text(shape), tuple_text(target));
  }
  return {.shape = target, .view = IndexingMap::trailing(shape, target.size())};
}

Bound reshaped(const Dims& shape, const Dims& wanted) {
  Bound bound{wanted};
  const int64_t size = checked_product(shape);
  if (const int64_t open = std::ranges::find(wanted, -1) - wanted.begin(); open < wanted.size()) {
    const int64_t others = -checked_product(wanted);
    if (others > 0) bound.shape[open] = size / others;
  }
  if (checked_product(bound.shape) != size ||
      std::ranges::any_of(bound.shape, [](int64_t extent) { return extent < 0; })) {
    fail<ValueError>("an array of shape {} cannot be reshaped to {}", tuple_text(shape), tuple_text(wanted));
  }
  return bound;
}

}  // namespace

bool Binding::extend(const Graph& graph) {
  const DefaultFloatMode mode;
  while (nodes_.size() < graph.nodes().size()) {
    const Node& node = graph.nodes()[nodes_.size()];
    const auto* guard = node.as<GuardNode>();
    if (guard != nullptr && (*this)[node.operands[0]].value != guard->expected) return false;
    const Bound bound = bind(node);
    // Even an array without elements has strides. A custom operation's space is no array.
    if (!bound.shape.empty() && node.as<CustomNode>() == nullptr)
      checked_mul(checked_mul(row_major_strides(bound.shape)[0], bound.shape[0]), bytes_of(node.result.dtype));
    nodes_.push_back(bound);
  }
  return true;
}

Bound Binding::bind(const Node& node) const {
  const Dims shape = node.operands.empty() ? Dims() : (*this)[node.operands[0]].shape;
  const Overloaded rules = {
      [&](const InputNode& input) { return Bound{inputs_[input.index].shape}; },
      [&](const ScalarNode& scalar) { return Bound{{}, scalars_[scalar.index]}; },
      [&](const ConstantNode& constant) { return Bound{{}, constant.value}; },
      [&](const StandInNode&) { return Bound(); },
      [&](const ExtentNode& extent) { return Bound{{}, Number::from_signed(DType::Int64, shape[extent.axis])}; },
      [&](const GuardNode&) { return Bound(); },
      [&](const RangeNode&) { return Bound{{std::max<int64_t>(integer(node.operands[0]), 0)}}; },
      [&](const MapNode& map) { return bind_map(node, map); },
      [&](const ReduceNode& reduce) {
        return reduce.group_count
                   ? grouped(shape, (*this)[node.operands.back()].shape, reduce.axes, *reduce.group_count)
                   : reduced(shape, reduce);
      },
      [&](const ScanNode& scan) { return scanned(shape, scan); },
      [&](const StateNode&) { return Bound{shape}; },
      [&](const CustomNode& custom) {
        std::vector<Dims> inputs;
        for (const Term& operand : node.operands) inputs.push_back((*this)[operand].shape);
        return Bound{custom.use->space_of(inputs)};
      },
      [&](const ResultNode& result) { return Bound{result.use->shape_of(result.argument, shape)}; },
      [&](const ArrangeNode& arrange) { return arranged(shape, arrange.dimensions); },
      [&](const SliceNode& slice) { return bind_slice(node, slice); },
      [&](const PickNode& pick) { return picked(shape, pick.axis, integer(node.operands[1])); },
      [&](const BroadcastNode& spread) { return broadcast(shape, given_extents(node), spread.name); },
      [&](const ReshapeNode&) { return reshaped(shape, given_extents(node)); },
  };
  return std::visit(rules, node.kind);
}

Bound Binding::bind_map(const Node& node, const MapNode& map) const {
  Bound bound;
  Numbers arguments;
  for (const Term& operand : node.operands) {
    bound.shape = broadcast_shapes(bound.shape, (*this)[operand].shape);
    arguments.push_back((*this)[operand].value);
  }
  if (node.is_known) bound.value = evaluate(map.function, arguments)[0];
  return bound;
}

Bound Binding::bind_slice(const Node& node, const SliceNode& slice) const {
  Dims shape = (*this)[node.operands[0]].shape;
  const int64_t length = shape[slice.axis];
  if (integer(node.operands[1]) == 0) throw ValueError("the step of a slice is 0");
  const int64_t step = std::clamp(integer(node.operands[1]), -length - 1, length + 1);
  const int64_t least = step < 0 ? -1 : 0;
  const int64_t most = least + length;
  const auto place = [&](Term bound) {
    return std::clamp(integer(bound) + (integer(bound) < 0 ? length : 0), least, most);
  };
  int64_t start = step < 0 ? most : least;
  int64_t stop = step < 0 ? least : most;
  if (slice.has_start) start = place(node.operands[2]);
  if (slice.has_stop) stop = place(node.operands.back());

  const int64_t count = ceil_div(std::max<int64_t>(step < 0 ? start - stop : stop - start, 0), std::abs(step));
  IndexingMap view = IndexingMap::trailing(shape, shape.size());
  view.origin[slice.axis] = count == 0 ? 0 : start;
  view.walks[slice.axis] = count == 1 ? IndexingMap::Walk() : IndexingMap::Walk{slice.axis, step};
  shape[slice.axis] = count;
  return {.shape = shape, .view = view};
}

Dims Binding::given_extents(const Node& node) const {
  Dims extents;
  for (size_t i = 1; i < node.operands.size(); ++i) extents.push_back(integer(node.operands[i]));
  return extents;
}

}  // namespace tilefold

#include "graph/binding.h"

#include <algorithm>

#include "graph/shape_rules.h"
#include "runtime/float_mode.h"
#include "scalar/evaluate.h"
#include "shape/canonical.h"

namespace tilefold {
namespace {

/// An int64 operation of which at least one operand has a symbol. `b` is ignored if the operation is unary.
std::optional<Extent> symbolic_result(Op op, const Extent& a, const Extent& b) {
  if (op == Op::Add) return a + b;
  if (op == Op::Sub) return a - b;
  if (op == Op::Mul) return a * b;
  if (op == Op::Neg) return a * -1;
  const bool divides_exactly = (op == Op::Div || op == Op::Rem) && b.is_number() && b != 0 && a % b == 0;
  if (!divides_exactly) return std::nullopt;
  return op == Op::Div ? a / b : 0;
}

}  // namespace

/// Binds one node. The functions of shape_rules.h check the hints, and raise the errors.
class Binding::Rules {
 public:
  Rules(Binding& binding, const Graph& graph, const Node& node) : binding_(binding), graph_(graph), node_(node) {}

  Bound operator()(const InputNode& input) const { return array(binding_.input_extents(input.index)); }
  Bound operator()(const ScalarNode& scalar) const { return {{}, binding_.scalars_[scalar.index]}; }
  Bound operator()(const ConstantNode& constant) const { return {{}, constant.value}; }
  Bound operator()(const StateNode&) const { return array(operand(0).extents); }

  Bound operator()(const ExtentNode& extent) const {
    return {{}, Number::from_signed(DType::Int64, operand(0).shape[extent.axis])};
  }

  Bound operator()(const GuardNode&) {
    if (node_.operands.size() == 2) {
      assume(symbolic_value(node_.operands[0]), symbolic_value(node_.operands[1]));
    } else {
      fix_value(node_.operands[0]);
    }
    return {};
  }

  Bound operator()(const RangeNode&) {
    const Extent length = extent_from(node_.operands[0]);
    return array({length.is_never_negative() ? length : 0});
  }

  Bound operator()(const MapNode& map) {
    Bound bound;
    Numbers arguments;
    for (const Term& term : node_.operands) {
      bound.shape = broadcast_shapes(bound.shape, binding_[term].shape);
      if (node_.is_host_scalar) arguments.push_back(binding_[term].value);
    }
    while (bound.extents.size() < bound.shape.size()) bound.extents.push_back(1);
    for (const Term& term : node_.operands) {
      const Extents& own = binding_[term].extents;
      for (int64_t i = 1; i <= own.size(); ++i) broadcast(bound.extents[bound.shape.size() - i], own[own.size() - i]);
    }
    if (node_.is_host_scalar) bound.value = evaluate(map.function, arguments)[0];
    return bound;
  }

  Bound operator()(const ReduceNode& reduce) {
    const Dims& shape = operand(0).shape;
    const Dims& labels = binding_[node_.operands.back()].shape;
    Extents result = reduce.group_count ? grouped_shape(shape, labels, reduce.axes, *reduce.group_count)
                                        : reduced_shape(shape, reduce.axes, reduce.if_empty);
    for (int64_t axis = 0; axis < shape.size(); ++axis) {
      if (!reduce.axes[axis]) result[axis] = operand(0).extents[axis];
    }
    for (const Term& term : node_.operands) broadcast_to(binding_[term].extents, operand(0).extents);
    return array(result);
  }

  Bound operator()(const ScanNode& scan) {
    if (scan.window) {
      check_window(operand(0).shape, scan.axis, scan.window->length);
      fix(operand(0).extents[scan.axis]);
    }
    for (const Term& term : node_.operands) broadcast_to(binding_[term].extents, operand(0).extents);
    return array(operand(0).extents);
  }

  Bound operator()(const SortNode& sort) {
    const Bound& like = operand(0);
    const Dims without_levels = std::span(like.shape.begin() + 1, like.shape.end());
    if (const std::optional<Window> window = window_of(sort.query))
      check_window(without_levels, list_of(sort.axes)[0] - 1, window->length);
    if (const auto* groups = std::get_if<GroupSelection>(&sort.query))
      grouped_shape(without_levels, operand(2).shape, sort.axes >> 1, groups->group_count);
    Extents result = sorted_shape(like.shape, sort.axes, sort.query);
    for (int64_t axis = 0; axis < result.size(); ++axis) {
      if (node_.swept_axes()[axis]) {
        fix(like.extents[axis]);
      } else {
        result[axis] = like.extents[axis];
      }
    }
    for (const Term& term : node_.operands) broadcast_to(binding_[term].extents, like.extents);
    return array(result);
  }

  Bound operator()(const CustomNode& custom) {
    const CustomUse& use = *custom.use;
    Extents space = use.space_of(shapes_from(0));
    AxisSet is_given;
    for (int64_t i = 0; i < use.input_count; ++i) {
      for (int64_t dimension = 0; const int64_t axis : use.axes_of(i)) {
        const Extent& own = operand(i).extents[dimension++];
        const int64_t leader = use.leader_of(axis);
        if (!is_given[leader]) space[leader] = own;
        is_given.set(leader);
        axis < use.batch_rank ? broadcast(space[leader], own) : assume(own, space[leader]);
      }
    }
    for (int64_t axis = 0; axis < use.rank(); ++axis) {
      if (is_given[use.leader_of(axis)]) space[axis] = space[use.leader_of(axis)];
    }
    return array(space);
  }

  Bound operator()(const ResultNode& result) const {
    return array(operand(0).extents.at(result.use->axes_of(result.argument)));
  }

  Bound operator()(const ArrangeNode& arrange) {
    const Extents& shape = operand(0).extents;
    Extents result = arranged_shape(operand(0).shape, arrange.dimensions);
    for (int64_t dimension = 0; dimension < shape.size(); ++dimension) {
      const int64_t axis = std::ranges::find(arrange.dimensions, dimension) - arrange.dimensions.begin();
      if (axis < result.size()) result[axis] = shape[dimension];
      if (axis == result.size()) fix(shape[dimension]);
    }
    return array(result, IndexingMap::arranging(arrange.dimensions, shape));
  }

  Bound operator()(const SliceNode& slice) {
    const auto bound = [&](bool is_given, size_t i) {
      return is_given ? std::optional(fixed_integer(node_.operands[i])) : std::nullopt;
    };
    Extents shape = operand(0).extents;
    const auto [start, step, count] =
        slice_range(fix(shape[slice.axis]), bound(slice.has_start, 2), bound(slice.has_stop, node_.operands.size() - 1),
                    fixed_integer(node_.operands[1]));
    IndexingMap view = IndexingMap::trailing(shape, shape.size());
    view.origin[slice.axis] = start;
    view.walks[slice.axis] = count == 1 ? IndexingMap::Walk() : IndexingMap::Walk{slice.axis, step};
    shape[slice.axis] = count;
    return array(shape, std::move(view));
  }

  Bound operator()(const PickNode& pick) {
    const Extents& shape = operand(0).extents;
    const int64_t length = fix(shape[pick.axis]);
    const int64_t index = fixed_integer(node_.operands[1]);
    check_index(operand(0).shape, pick.axis, index);
    const Dims others = list_of(normalize_axes({}, shape.size()).reset(pick.axis));
    IndexingMap view = IndexingMap::arranging(others, shape);
    view.origin[pick.axis] = index < 0 ? index + length : index;
    return array(shape.at(others), std::move(view));
  }

  Bound operator()(const BroadcastNode& spread) {
    const Extents target = given_extents();
    check_broadcast(operand(0).shape, target.hints(), spread.name);
    broadcast_to(operand(0).extents, target);
    return array(target, IndexingMap::trailing(operand(0).extents, target.size()));
  }

  Bound operator()(const ReshapeNode&) {
    Extents shape = given_extents();
    const Dims hints = reshaped_shape(operand(0).shape, shape.hints());
    const Extent size = operand(0).extents.product();
    if (const int64_t inferred = std::ranges::find(shape, Extent(-1)) - shape.begin(); inferred < shape.size()) {
      const Extent others = shape.product() * -1;
      shape[inferred] = size % others == 0 ? size / others : hints[inferred];
    }
    assume(shape.product(), size);
    return array(shape);
  }

  Bound operator()(const SlideNode& slide) {
    Extents shape = operand(0).extents;
    const Dims hints = slid_shape(operand(0).shape, slide.axis, fixed_integer(node_.operands[1]));
    fix(shape[slide.axis]);
    IndexingMap view = IndexingMap::trailing(shape, shape.size());
    const auto walk_of = [&](int64_t extent) {
      return extent == 1 ? IndexingMap::Walk() : IndexingMap::Walk{slide.axis, 1};
    };
    view.walks[slide.axis] = walk_of(hints[slide.axis]);
    view.walks.push_back(walk_of(hints[shape.size()]));
    shape[slide.axis] = hints[slide.axis];
    shape.push_back(hints[shape.size()]);
    return array(shape, std::move(view));
  }

  Bound operator()(const ConcatenateNode& joined) {
    Extents shape = operand(0).extents;
    shape[joined.axis] = concatenated_shape(shapes_from(0), joined.axis)[joined.axis];
    for (const Term& part : node_.operands) {
      const Extents& own = binding_[part].extents;
      for (int64_t axis = 0; axis < own.size(); ++axis)
        assume(own[axis], axis == joined.axis ? own[axis].hint() : shape[axis]);
    }
    return array(shape);
  }

  /// A gather's bounds and strides are numbers, so no extent stays open.
  Bound operator()(const GatherNode& gather) {
    for (const Term& term : node_.operands) {
      for (const Extent& extent : binding_[term].extents) fix(extent);
    }
    return array(gathered_shape(operand(0).shape, gather.axes, shapes_from(1)));
  }

 private:
  std::vector<Dims> shapes_from(size_t first) const {
    std::vector<Dims> shapes;
    for (size_t i = first; i < node_.operands.size(); ++i) shapes.push_back(binding_[node_.operands[i]].shape);
    return shapes;
  }

  static Bound array(const Extents& shape, std::optional<IndexingMap> view = {}) {
    return {shape.hints(), {}, std::move(view), shape};
  }

  const Bound& operand(int64_t i) const { return binding_[node_.operands[i]]; }

  void assume(const Extent& a, const Extent& b) {
    if (a != b && !(a.is_number() && b.is_number())) binding_.assumptions_.emplace_back(a, b);
  }

  /// Assumes that the extent equals its hint, and returns that.
  int64_t fix(const Extent& extent) {
    assume(extent, extent.hint());
    return extent.hint();
  }

  /// Fixes every extent that a host scalar is computed from.
  void fix_value(Term scalar) {
    if (!binding_.is_open()) return;
    const Node& node = graph_[scalar];
    if (node.as<ExtentNode>() != nullptr) {
      fix(binding_.extent_read_by(node));
    } else {
      for (const Term& term : node.operands) fix_value(term);
    }
  }

  int64_t fixed_integer(Term scalar) {
    fix_value(scalar);
    return binding_[scalar].value.as_signed();
  }

  /// A host scalar's value with its symbols. Where a step cannot keep them, they are fixed.
  Extent symbolic_value(Term scalar) {
    const Node& node = graph_[scalar];
    if (node.as<ExtentNode>() != nullptr) return binding_.extent_read_by(node);
    if (const auto* map = node.as<MapNode>(); map != nullptr && binding_.is_open()) {
      Extents arguments;
      for (const Term& term : node.operands) arguments.push_back(symbolic_value(term));
      if (const std::optional<Extent> value = evaluate_symbolically(map->function, arguments)) return *value;
      fix_value(scalar);
    }
    return static_cast<int64_t>(binding_[scalar].value.bits);
  }

  /// An int64 host scalar that is used as an extent. Only a positive monomial keeps its symbols: `n0 - 1` does not.
  Extent extent_from(Term scalar) {
    Extent value = symbolic_value(scalar);
    if (value.is_number() || (value.is_never_negative() && value.terms().size() == 1)) return value;
    return fix(value);
  }

  /// The operands from the second on.
  Extents given_extents() {
    Extents extents;
    for (size_t i = 1; i < node_.operands.size(); ++i) extents.push_back(extent_from(node_.operands[i]));
    return extents;
  }

  /// Broadcasts two extents together, into the first.
  void broadcast(Extent& result, const Extent& own) {
    if (own == 1 || own == result) return;
    if (result == 1 || (result.hint() == 1 && own.hint() != 1)) {
      fix(std::exchange(result, own));
    } else {
      assume(own, own.hint() == result.hint() ? result : 1);
    }
  }

  /// Notes what it takes for `shape` to broadcast to `target`, which cannot grow.
  void broadcast_to(const Extents& shape, const Extents& target) {
    for (int64_t i = 1; i <= std::min(shape.size(), target.size()); ++i) {
      const Extent& own = shape[shape.size() - i];
      const Extent& wanted = target[target.size() - i];
      if (own != 1) assume(own, own.hint() == wanted.hint() ? wanted : 1);
    }
  }

  Binding& binding_;
  const Graph& graph_;
  const Node& node_;
};

Binding Binding::with_shapes(std::vector<Extents> shapes) const {
  Binding binding({}, scalars_);
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Extents strides = dense_strides(shapes[i], bytes_of(inputs_[i].dtype), order_of_axes(inputs_[i]));
    binding.inputs_.emplace_back(inputs_[i].dtype, shapes[i].hints(), strides.hints());
  }
  binding.open_shapes_ = std::move(shapes);
  return binding;
}

bool Binding::extend(const Graph& graph) {
  const DefaultFloatMode mode;
  if (nodes_.empty()) nodes_.reserve(graph.nodes().size());
  while (nodes_.size() < graph.nodes().size()) {
    const Node& node = graph.nodes()[nodes_.size()];
    if (const auto* guard = node.as<GuardNode>()) {
      const Number expected = node.operands.size() == 2 ? (*this)[node.operands[1]].value : guard->expected;
      if ((*this)[node.operands[0]].value != expected) return false;
    }
    Bound bound = std::visit(Rules(*this, graph, node), node.kind);
    // A custom operation's shape is an iteration space, which is never allocated.
    if (node.as<CustomNode>() == nullptr) check_size(bound.shape, node.result.dtype);
    nodes_.push_back(std::move(bound));
  }
  return true;
}

std::optional<Extent> evaluate_symbolically(const Function& function, const Extents& arguments) {
  std::vector<Extent> values(function.instructions.size());
  const auto number = [&](int at) {
    return Number{function.instructions[at].dtype, static_cast<uint64_t>(values[at].hint())};
  };
  for (size_t at = 0; at < values.size(); ++at) {
    const Instruction& instruction = function.instructions[at];
    const auto& [a, b, c] = instruction.slots;
    std::optional<Extent> value;
    if (instruction.op == Op::Param) {
      value = arguments[static_cast<int64_t>(instruction.immediate)];
    } else if (std::ranges::all_of(instruction.operands(), [&](int operand) { return values[operand].is_number(); })) {
      value = static_cast<int64_t>(evaluate(instruction, {number(a), number(b), number(c)}).bits);
    } else {
      value = symbolic_result(instruction.op, values[a], values[b]);
    }
    if (!value) return std::nullopt;
    values[at] = *value;
  }
  return values[function.results[0]];
}

}  // namespace tilefold

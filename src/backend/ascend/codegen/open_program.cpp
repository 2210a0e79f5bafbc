#include "backend/ascend/codegen/open_program.h"

#include <algorithm>
#include <optional>

#include "support/sequence.h"

namespace tilefold::ascend {
namespace {

/// Sorts the inputs' axes into classes that must have one extent, and notes those that must keep the example's.
class AxisClasses {
 public:
  static constexpr int64_t kNone = -1;

  AxisClasses(const Graph& graph, const Binding& example)
      : graph_(graph), example_(example), of_inputs_(example.inputs().size()) {
    for (const Node& node : graph.nodes()) of_nodes_.push_back(classes_of(node));
  }

  int64_t of_input(int64_t input, int64_t axis) const { return leader(of_inputs_[input][axis]); }

  std::vector<int64_t> unpinned() const {
    std::vector<int64_t> classes;
    for (int64_t i = 0; i < std::ssize(leaders_); ++i) {
      const auto is_it = [&](int64_t pinned) { return leader(pinned) == i; };
      if (leaders_[i] == i && std::ranges::none_of(pinned_, is_it)) classes.push_back(i);
    }
    return classes;
  }

 private:
  using Classes = std::vector<int64_t>;

  int64_t leader(int64_t member) const {
    while (member != kNone && leaders_[member] != member) member = leaders_[member];
    return member;
  }

  /// Lines an operand's axes up with the last of the result's.
  void meet(Classes& classes, const Dims& shape, Term operand) {
    for (int64_t own = operand.rank, axis = shape.size(); own-- > 0 && axis-- > 0;) {
      if (example_[operand].shape[own] == shape[axis]) join(classes[axis], of_nodes_[operand.node][own]);
    }
  }

  void join(int64_t& into, int64_t member) {
    const int64_t other = leader(member);
    const int64_t known = leader(into);
    if (other != kNone) into = known == kNone ? other : leaders_[std::max(known, other)] = std::min(known, other);
  }

  Classes of_custom(const Node& node, const CustomUse& use) {
    const Dims& space = example_[node.result].shape;
    Classes classes(use.rank(), kNone);
    for (int64_t i = 0; i < use.input_count; ++i) {
      const Term input = node.operands[i];
      for (int64_t own = 0; const int64_t axis : use.axes_of(i)) {
        if (example_[input].shape[own] == space[axis]) join(classes[use.leader_of(axis)], of_nodes_[input.node][own]);
        ++own;
      }
    }
    for (int64_t axis = 0; axis < use.rank(); ++axis) classes[axis] = classes[use.leader_of(axis)];
    return classes;
  }

  void pin(Term known) {
    const Node& node = graph_[known];
    if (node.as<ExtentNode>() != nullptr) return pinned_.push_back(class_of_number(known));
    for (const Term& operand : node.operands) pin(operand);
  }

  /// Of a number that becomes an extent.
  int64_t class_of_number(Term known) {
    const Node& node = graph_[known];
    if (const auto* extent = node.as<ExtentNode>()) return of_nodes_[node.operands[0].node][extent->axis];
    const auto multiplies = [](const Instruction& x) { return x.operands().empty() || x.op == Op::Mul; };
    const auto* map = node.as<MapNode>();
    if (map != nullptr && !std::ranges::all_of(map->function.instructions, multiplies)) pin(known);
    for (const Term& operand : node.operands) class_of_number(operand);
    return kNone;
  }

  /// An extent that is a product has no class, and pins all that it may be made of.
  void pin_axis(Term array, int64_t axis) {
    if (of_nodes_[array.node][axis] != kNone) return pinned_.push_back(of_nodes_[array.node][axis]);
    if (graph_[array].as<SliceNode>() != nullptr && graph_[array].as<SliceNode>()->axis == axis) return;
    for (int64_t i = 0; example_[array].shape[axis] != 1 && i < std::ssize(leaders_); ++i) pinned_.push_back(i);
  }

  Classes of_view(const Node& node, int64_t axis) {
    pin_axis(node.operands[0], axis);
    for (size_t i = 1; i < node.operands.size(); ++i) pin(node.operands[i]);
    Classes classes = of_nodes_[node.operands[0].node];
    classes[axis] = kNone;
    if (node.as<PickNode>() != nullptr) classes.erase(classes.begin() + axis);
    return classes;
  }

  Classes of_arrangement(Term array, const Dims& dimensions) const {
    Classes classes;
    for (const int64_t axis : dimensions)
      classes.push_back(axis == IndexingMap::kNone ? kNone : of_nodes_[array.node][axis]);
    return classes;
  }

  Classes classes_of(const Node& node) {
    const Terms& operands = node.operands;
    Classes classes(node.result.rank, kNone);
    if (const auto* input = node.as<InputNode>()) {
      for (int64_t& own : classes) own = leaders_.emplace_back(std::ssize(leaders_));
      return of_inputs_[input->index] = classes;
    }
    if (const auto* custom = node.as<CustomNode>()) return of_custom(node, *custom->use);
    if (const auto* result = node.as<ResultNode>()) {
      std::ranges::transform(result->use->axes_of(result->argument), classes.begin(),
                             [&](int64_t axis) { return of_nodes_[operands[0].node][axis]; });
      return classes;
    }
    if (const auto* slice = node.as<SliceNode>()) return of_view(node, slice->axis);
    if (const auto* pick = node.as<PickNode>()) return of_view(node, pick->axis);
    if (const auto* arrange = node.as<ArrangeNode>()) return of_arrangement(operands[0], arrange->dimensions);
    if (node.as<GuardNode>() != nullptr) pin(operands[0]);
    if (node.as<RangeNode>() != nullptr) return {class_of_number(operands[0])};
    if (node.as<BroadcastNode>() != nullptr || node.as<ReshapeNode>() != nullptr) {
      for (int64_t axis = 0; axis < node.result.rank; ++axis) classes[axis] = class_of_number(operands[axis + 1]);
      if (node.as<ReshapeNode>() != nullptr) return classes;
    }
    for (const Term& operand : operands)
      meet(classes, example_[node.sweeps() ? operands[0] : node.result].shape, operand);
    if (const auto* reduce = node.as<ReduceNode>()) {
      for (const int64_t axis : list_of(reduce->axes)) classes[axis] = kNone;
    }
    return classes;
  }

  const Graph& graph_;
  const Binding& example_;
  std::vector<Classes> of_nodes_;
  std::vector<Classes> of_inputs_;
  std::vector<int64_t> leaders_;
  std::vector<int64_t> pinned_;
};

/// Everything in a program that may depend on an extent.
std::vector<Monomial> sizes_in(const Graph& graph, const OpenProgram& open) {
  std::vector<Monomial> sizes;
  const auto add = [&](const Dims& values) {
    for (const int64_t value : values) sizes.push_back(open.monomial(value));
  };
  const auto add_stage = [&](const DeviceStage& stage) {
    add(stage.shape);
    sizes.push_back({stage.custom ? static_cast<int64_t>(stage.custom->stage_count) : 0});
    sizes.push_back({static_cast<int64_t>(stage.reduced.to_ullong())});
    for (const DeviceOperand& operand : stage.operands) {
      sizes.push_back({operand.buffer});
      add({operand.offset});
      add(operand.strides);
    }
  };
  for (const Node& node : graph.nodes()) add(open.binding[node.result].shape);
  std::ranges::for_each(open.program.stages, add_stage);
  if (open.program.resident) add_stage(*open.program.resident);
  return sizes;
}

class Opener {
 public:
  Opener(const Graph& graph, const Binding& example, const Platform& platform, FusionLimits limits)
      : graph_(graph), example_(example), platform_(platform), limits_(limits), classes_(graph, example) {
    limits_.opens_extents = true;
  }

  OpenProgram open() const {
    const std::vector<int64_t> candidates = classes_.unpinned();
    if (std::optional<OpenProgram> all = verified(candidates)) return std::move(*all);
    OpenProgram best = probe({}, 0);
    std::vector<int64_t> freed;
    for (const int64_t candidate : candidates) {
      if (std::optional<OpenProgram> more = verified(concat(freed, std::array{candidate}))) {
        best = std::move(*more);
        freed.push_back(candidate);
      }
    }
    return best;
  }

 private:
  /// Another set of primes must give the same products, and the example's extents its own shapes.
  std::optional<OpenProgram> verified(const std::vector<int64_t>& freed) const try {
    // Larger primes are less likely to be a factor of a fixed extent, but many of them would overflow.
    OpenProgram first = probe(freed, freed.size() <= 6 ? 100 : 2);
    if (freed.empty()) return first;
    if (sizes_in(graph_, first) != sizes_in(graph_, probe(freed, first.extents.back().prime))) return std::nullopt;
    for (const Node& node : graph_.nodes()) {
      Dims shape;
      for (const int64_t probed : first.binding[node.result].shape) {
        auto [size, extents] = first.monomial(probed);
        for (const size_t extent : extents) size *= first.extents[extent].example;
        shape.push_back(size);
      }
      if (shape != example_[node.result].shape) return std::nullopt;
    }
    return first;
  } catch (const ValueError&) {
    return std::nullopt;
  }

  OpenProgram probe(const std::vector<int64_t>& freed, int64_t after) const {
    std::vector<FreeExtent> extents(freed.size());
    std::vector<Spec> inputs;
    for (const Spec& given : example_.inputs()) {
      Dims shape = given.shape;
      for (int64_t axis = 0; axis < shape.size(); ++axis) {
        const auto found = std::ranges::find(freed, classes_.of_input(std::ssize(inputs), axis));
        if (found == freed.end()) continue;
        FreeExtent& extent = extents[found - freed.begin()];
        if (extent.prime == 0) extent = {std::ssize(inputs), axis, shape[axis], after = prime_after(after)};
        shape[axis] = extent.prime;
      }
      inputs.emplace_back(given.dtype, shape);
    }
    Binding binding(std::move(inputs), example_.scalars());
    if (!binding.extend(graph_)) throw ValueError("a guard depends on a free extent");
    DeviceProgram program = device_program(graph_, binding, platform_, limits_);
    return {std::move(extents), std::move(binding), std::move(program)};
  }

  static int64_t prime_after(int64_t number) {
    for (int64_t divisor = 1; divisor != number;) {
      ++number;
      for (divisor = 2; number % divisor != 0;) ++divisor;
    }
    return number;
  }

  const Graph& graph_;
  const Binding& example_;
  const Platform& platform_;
  FusionLimits limits_;
  AxisClasses classes_;
};

}  // namespace

Monomial OpenProgram::monomial(int64_t value) const {
  Monomial product{value, {}};
  for (size_t i = 0; value != 0 && i < extents.size(); ++i) {
    for (; product.coefficient % extents[i].prime == 0; product.coefficient /= extents[i].prime)
      product.extents.push_back(i);
  }
  return product;
}

OpenProgram open_program(const Graph& graph, const Binding& example, const Platform& platform, FusionLimits limits) {
  return Opener(graph, example, platform, limits).open();
}

}  // namespace tilefold::ascend

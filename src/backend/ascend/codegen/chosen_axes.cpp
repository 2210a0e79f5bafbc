#include <algorithm>
#include <utility>

#include "backend/ascend/codegen/geometry.h"
#include "scalar/evaluate.h"
#include "support/text.h"

namespace tilefold::ascend {
namespace {

/// As `kit::Span`.
enum class Span : uint8_t { None, Kept, Reduced, All };

std::string span_text(Span span) {
  constexpr std::array kNames = {"NONE", "KEPT", "REDUCED", "ALL"};
  return fmt::format("kit::Span::{}", kNames[static_cast<size_t>(span)]);
}

Dims without_ones(const Dims& shape) {
  Dims rest;
  for (const int64_t extent : shape) {
    if (extent != 1) rest.push_back(extent);
  }
  return rest;
}

/// Recognises the arrays and stages of a program by the primes in their shapes.
class SpanFinder {
 public:
  SpanFinder(const Graph& graph, const OpenProgram& open)
      : graph_(graph), open_(open), program_(open.program.streaming), shape_(open.binding.inputs()[0].shape) {}

  std::optional<Geometry> find() && {
    const auto is_free = [&](int64_t extent) {
      return std::ranges::count(open_.extents, extent, &FreeExtent::prime) == 1;
    };
    const bool has_own_primes = std::ranges::all_of(shape_, is_free) && shape_.size() == std::ssize(open_.extents);
    if (!has_own_primes || !find_axes() || !find_buffers() || !find_extents()) return std::nullopt;
    if (!std::ranges::all_of(all_stages(open_.program), [&](const DeviceStage* stage) { return find_space(*stage); }))
      return std::nullopt;
    geometry_.declarations = {{"space", "const kit::Space space = {args.inputs[0].shape, call.axes};"}};
    geometry_.max_pattern_rank = kMaxPatternAxes;
    geometry_.axes = axes_;
    return std::move(geometry_);
  }

 private:
  bool has(Span span, int64_t axis) const {
    return span == Span::All || span == (axes_[axis] ? Span::Reduced : Span::Kept);
  }

  Dims extents_of(Span span) const {
    Dims extents;
    for (int64_t axis = 0; axis < shape_.size(); ++axis) {
      if (has(span, axis)) extents.push_back(shape_[axis]);
    }
    return extents;
  }

  /// Along the axis whose extent is this prime.
  int64_t stride_of(Span span, int64_t prime) const {
    int64_t stride = 1;
    for (int64_t axis = shape_.size() - 1; shape_[axis] != prime; --axis) stride *= has(span, axis) ? shape_[axis] : 1;
    return std::ranges::count(extents_of(span), prime) * stride;
  }

  std::optional<Span> span_of(const Dims& shape, std::initializer_list<Span> choices) const {
    const auto* found = std::ranges::find(choices, without_ones(shape), [&](Span span) { return extents_of(span); });
    return found == choices.end() ? std::nullopt : std::optional(*found);
  }

  bool find_axes() {
    std::optional<AxisSet> agreed;
    for (const Node& node : graph_.nodes()) {
      if (!node.sweeps()) continue;
      const auto* reduce = node.as<ReduceNode>();
      axes_ = reduce != nullptr ? reduce->axes : AxisSet().set(node.as<ScanNode>()->axis);
      if (open_.binding[node.operands[0]].shape != shape_ || agreed.value_or(axes_) != axes_) return false;
      agreed = axes_;
      if (reduce == nullptr)
        geometry_.conditions.push_back({"__builtin_popcount(call.axes) == 1", "a scan takes one axis"});
      if (reduce != nullptr && reduce->if_empty)
        geometry_.conditions.push_back(
            {"space.Count(kit::Span::REDUCED) != 0", reduce->label + " has no elements, and no identity"});
    }
    return true;
  }

  /// An input of the first one's rank must broadcast as it stands.
  bool lines_up(const Dims& shape) const {
    const auto fits = [](int64_t own, int64_t first) { return own == 1 || own == first; };
    return shape.size() != shape_.size() || std::ranges::equal(shape, shape_, fits);
  }

  bool find_buffers() {
    bool has_reduced_result = false;
    for (const auto& [kind, name, spec, is_local] : program_.buffers) {
      const bool is_input = kind == Buffer::Kind::Input;
      std::optional<Span> span = is_input ? span_of(spec.shape, {Span::All, Span::Kept, Span::Reduced, Span::None})
                                          : span_of(spec.shape, {Span::Kept, Span::All, Span::Reduced, Span::None});
      if (is_input && !spans_.empty() && spec.rank() == 0) span = Span::None;
      if (!span || (is_input && !lines_up(spec.shape))) return false;
      spans_.push_back(*span);
      const bool may_keep = kind == Buffer::Kind::Output && span == Span::Kept;
      if (may_keep && !std::exchange(has_reduced_result, true)) geometry_.keeps_dims = spec.rank() == shape_.size();
      const std::string input_keeps = fmt::format("args.inputs[{}].shape.rank == space.shape.rank", spans_.size() - 1);
      const bool may_broadcast = is_input && (span == Span::Kept || span == Span::Reduced);
      std::string keeps = may_keep ? "call.keepDims" : "false";
      if (may_broadcast) keeps = input_keeps;
      geometry_.shapes.push_back(fmt::format("space.Shape({}, {})", span_text(*span), keeps));
    }
    return true;
  }

  /// The first axis of each kind stands for all of that kind, which is right if extents are only used in such products.
  bool find_extents() {
    geometry_.factors = {"space.Count(kit::Span::KEPT)", "space.Count(kit::Span::REDUCED)"};
    std::map<int, Number> merged;
    for (const Node& node : graph_.nodes()) {
      if (node.as<ExtentNode>() != nullptr && !add_extent(node.result, merged)) return false;
      if (node.as<MapNode>() != nullptr && !is_unchanged(node, merged)) return false;
    }
    return std::ranges::none_of(graph_.outputs(), [&](Term output) { return merged.contains(output.node); });
  }

  bool add_extent(Term extent, std::map<int, Number>& merged) {
    const int64_t value = open_.binding[extent].value.as_signed();
    const int64_t axis = std::ranges::find(shape_, value) - shape_.begin();
    if (axis == shape_.size() && value != 1) return false;
    const bool is_reduced = axis < shape_.size() && axes_[axis];
    const Dims kind = extents_of(is_reduced ? Span::Reduced : Span::Kept);
    const bool leads = !kind.empty() && kind[0] == value;
    geometry_.extents.push_back(leads ? Monomial{1, {is_reduced ? 1U : 0U}} : Monomial{1, {}});
    merged[extent.node] = Number::from_signed(DType::Int64, leads ? Spec(DType::Bool, kind).size() : 1);
    return true;
  }

  bool is_unchanged(const Node& map, const std::map<int, Number>& merged) const {
    Numbers arguments;
    bool has_changes = false;
    for (const Term& operand : map.operands) {
      if (!merged.contains(operand.node)) continue;
      arguments.push_back(merged.at(operand.node));
      has_changes = has_changes || merged.at(operand.node) != open_.binding[operand].value;
    }
    if (!has_changes) return true;
    const Function& function = map.as<MapNode>()->function;
    const auto multiplies = [](const Instruction& x) { return x.operands().empty() || x.op == Op::Mul; };
    return std::cmp_equal(arguments.size(), map.operands.size()) &&
           std::ranges::all_of(function.instructions, multiplies) &&
           evaluate(function, arguments)[0] == open_.binding[map.result].value;
  }

  bool find_space(const DeviceStage& stage) {
    const bool is_map = stage.form == DeviceStage::Form::Map;
    const std::optional<Span> own =
        is_map ? span_of(stage.shape, {Span::Kept, Span::All, Span::Reduced, Span::None}) : Span::All;
    if (!own || (!is_map && (stage.shape != shape_ || stage.reduced != axes_))) return false;
    Geometry::Space space{fmt::format("space.Shape({})", span_text(*own)), is_map ? "0" : "call.axes", {}, {}};
    for (const DeviceOperand& operand : stage.operands) {
      const auto fits = [&](Span span) {
        bool is_same = operand.offset == 0 && (operand.buffer == Operand::kIndex || span == spans_[operand.buffer]);
        for (int64_t axis = 0; axis < stage.shape.size(); ++axis)
          is_same = is_same && (stage.shape[axis] == 1 || operand.strides[axis] == stride_of(span, stage.shape[axis]));
        return is_same;
      };
      constexpr std::array kSpans = {Span::Reduced, Span::Kept, Span::All, Span::None};
      const auto* span = std::ranges::find_if(kSpans, fits);
      if (span == kSpans.end()) return false;
      space.strides.push_back(fmt::format("space.Strides({})", span_text(*span)));
      space.offsets.emplace_back("0");
    }
    geometry_.spaces.push_back(std::move(space));
    return true;
  }

  const Graph& graph_;
  const OpenProgram& open_;
  const Program& program_;
  Dims shape_;
  AxisSet axes_;
  std::vector<Span> spans_;
  Geometry geometry_;
};

}  // namespace

std::optional<Geometry> chosen_axes_geometry(const Graph& graph, const OpenProgram& open) {
  if (!graph.custom_operations().empty()) return std::nullopt;
  return SpanFinder(graph, open).find();
}

}  // namespace tilefold::ascend

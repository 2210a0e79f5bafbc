#include <algorithm>
#include <map>
#include <utility>

#include "backend/ascend/codegen/geometry.h"
#include "support/text.h"

namespace tilefold::ascend {
namespace {

/// Which of the first input's axes an array has. It mirrors `kit::Span`.
enum class Span : uint8_t { None, Kept, Reduced, All };

std::string span_text(Span span) {
  constexpr std::array kNames = {"NONE", "KEPT", "REDUCED", "ALL"};
  return fmt::format("kit::Span::{}", kNames[static_cast<size_t>(span)]);
}

Extents without_ones(const Extents& shape) {
  Extents rest;
  for (const Extent& extent : shape) {
    if (extent != 1) rest.push_back(extent);
  }
  return rest;
}

/// Finds the span of every array and stage of a program. Each axis of the first input must have a symbol of its own, so
/// that an extent tells which axis it is.
class SpanFinder {
 public:
  SpanFinder(const Graph& graph, const OpenProgram& open)
      : graph_(graph), open_(open), shape_(open.binding.input_extents(0)) {}

  std::optional<Geometry> find() && {
    const auto is_of_first_input = [](const OpenExtent& extent) { return extent.input == 0; };
    const bool has_own_symbols =
        shape_.size() == std::ssize(open_.extents) && std::ranges::all_of(open_.extents, is_of_first_input);
    if (!has_own_symbols || !find_axes() || !find_extents()) return std::nullopt;
    for (const Version& version : open_.program.versions) {
      geometry_.versions.emplace_back();
      if (!find_buffers(version.program) ||
          !std::ranges::all_of(version.stages, [&](const VectorStage& stage) { return find_space(stage); }))
        return std::nullopt;
    }
    geometry_.declarations = {{"space", "const kit::Space space = {args.inputs[0].shape, call.axes};"}};
    geometry_.max_pattern_rank = kMaxPatternAxes;
    geometry_.axes = axes_;
    return std::move(geometry_);
  }

 private:
  bool has(Span span, int64_t axis) const {
    return span == Span::All || span == (axes_[axis] ? Span::Reduced : Span::Kept);
  }

  Extents extents_of(Span span) const {
    Extents extents;
    for (int64_t axis = 0; axis < shape_.size(); ++axis) {
      if (has(span, axis)) extents.push_back(shape_[axis]);
    }
    return extents;
  }

  /// The stride of a dense array of this span, along the axis that has this extent.
  Extent stride_of(Span span, const Extent& extent) const {
    Extent stride = 1;
    for (int64_t axis = shape_.size() - 1; shape_[axis] != extent; --axis) stride *= has(span, axis) ? shape_[axis] : 1;
    return std::ranges::count(extents_of(span), extent) * stride;
  }

  std::optional<Span> span_of(const Extents& shape, std::initializer_list<Span> choices) const {
    const auto* found = std::ranges::find(choices, without_ones(shape), [&](Span span) { return extents_of(span); });
    return found == choices.end() ? std::nullopt : std::optional(*found);
  }

  bool find_axes() {
    std::optional<AxisSet> agreed;
    for (const Node& node : graph_.nodes()) {
      if (!node.sweeps()) continue;
      if (node.as<SortNode>() != nullptr) return false;
      const auto* reduce = node.as<ReduceNode>();
      axes_ = node.swept_axes();
      if (open_.binding[node.operands[0]].extents != shape_ || agreed.value_or(axes_) != axes_) return false;
      agreed = axes_;
      if (reduce == nullptr)
        geometry_.conditions.push_back({"__builtin_popcount(call.axes) == 1", "a scan takes one axis"});
      if (reduce != nullptr && reduce->if_empty)
        geometry_.conditions.push_back(
            {"space.Count(kit::Span::REDUCED) != 0", reduce->label + " has no elements, and no identity"});
    }
    return true;
  }

  /// An input with the first input's rank must broadcast against it axis by axis.
  bool lines_up(const Extents& shape) const {
    const auto fits = [](const Extent& own, const Extent& first) { return own == 1 || own == first; };
    return shape.size() != shape_.size() || std::ranges::equal(shape, shape_, fits);
  }

  bool find_buffers(const Program& program) {
    spans_.clear();
    bool has_reduced_result = false;
    for (const Buffer& buffer : program.buffers) {
      const Extents shape = buffer.extents();
      const bool is_input = buffer.kind == Buffer::Kind::Input;
      std::optional<Span> span = is_input ? span_of(shape, {Span::All, Span::Kept, Span::Reduced, Span::None})
                                          : span_of(shape, {Span::Kept, Span::All, Span::Reduced, Span::None});
      if (is_input && !spans_.empty() && shape.empty()) span = Span::None;
      if (!span || (is_input && !lines_up(shape))) return false;
      spans_.push_back(*span);
      const bool may_keep = buffer.kind == Buffer::Kind::Output && span == Span::Kept;
      if (may_keep && !std::exchange(has_reduced_result, true)) geometry_.keeps_dims = shape.size() == shape_.size();
      const std::string input_keeps = fmt::format("args.inputs[{}].shape.rank == space.shape.rank", spans_.size() - 1);
      const bool may_broadcast = is_input && (span == Span::Kept || span == Span::Reduced);
      std::string keeps = may_keep ? "call.keepDims" : "false";
      if (may_broadcast) keeps = input_keeps;
      geometry_.versions.back().shapes.push_back(fmt::format("space.Shape({}, {})", span_text(*span), keeps));
    }
    return true;
  }

  /// Host code knows only the number of kept elements and the number of reduced ones. So the first kept axis is given
  /// the former as its extent, and the other kept axes 1; likewise for the reduced axes. That is right if the graph
  /// only multiplies the extents of each kind together, as a mean does, which is checked here.
  bool find_extents() {
    geometry_.factors = {"space.Count(kit::Span::KEPT)", "space.Count(kit::Span::REDUCED)"};
    std::map<int, Extent> merged;
    for (const Node& node : graph_.nodes()) {
      if (node.as<ExtentNode>() != nullptr && !add_extent(node.result, merged)) return false;
      if (node.as<MapNode>() != nullptr && !is_unchanged(node, merged)) return false;
    }
    return std::ranges::none_of(graph_.outputs(), [&](Term output) { return merged.contains(output.node); });
  }

  bool add_extent(Term term, std::map<int, Extent>& merged) {
    const Extent& extent = open_.binding.extent_read_by(graph_[term]);
    const int64_t axis = std::ranges::find(shape_, extent) - shape_.begin();
    if (axis == shape_.size() && extent != 1) return false;
    const bool is_reduced = axis < shape_.size() && axes_[axis];
    const Extents kind = extents_of(is_reduced ? Span::Reduced : Span::Kept);
    const bool leads = !kind.empty() && kind[0] == extent;
    geometry_.extents.push_back(leads ? Extent(Symbol{is_reduced ? 1 : 0}) : 1);
    merged[term.node] = leads ? kind.product() : 1;
    return true;
  }

  /// Whether the node computes the same value from the merged extents as from the real ones.
  bool is_unchanged(const Node& map, const std::map<int, Extent>& merged) const {
    Extents real;
    Extents replaced;
    for (const Term& operand : map.operands) {
      if (!merged.contains(operand.node)) continue;
      real.push_back(open_.binding.extent_read_by(graph_[operand]));
      replaced.push_back(merged.at(operand.node));
    }
    if (real == replaced) return true;
    if (real.size() != std::ssize(map.operands)) return false;
    const Function& function = map.as<MapNode>()->function;
    const std::optional<Extent> value = evaluate_symbolically(function, real);
    return value && value == evaluate_symbolically(function, replaced);
  }

  bool find_space(const VectorStage& stage) {
    const bool is_map = stage.is<MapLoop>();
    const std::optional<Span> own =
        is_map ? span_of(stage.shape, {Span::Kept, Span::All, Span::Reduced, Span::None}) : Span::All;
    const bool has_rows = !is_map || stage.reduced.any();
    if (!own || (has_rows && (stage.shape != shape_ || stage.reduced != axes_))) return false;
    Geometry::Space space{fmt::format("space.Shape({})", span_text(*own)), has_rows ? "call.axes" : "0", {}, {}};
    for (const VectorOperand& operand : stage.operands) {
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
    geometry_.versions.back().spaces.push_back(std::move(space));
    return true;
  }

  const Graph& graph_;
  const OpenProgram& open_;
  Extents shape_;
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

#include "transforms/splitting.h"

#include <algorithm>

#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

/// What a node has to do with the pieces.
struct Share {
  enum class Kind : uint8_t {
    None,
    Piece,    ///< Each has its own part of it, along `axis`.
    Length,   ///< A known number that depends on their total length.
    Merged,   ///< It depends on all of them.
    Refused,  ///< It cannot be had in one pass, for this `reason`.
  };

  Kind kind = Kind::None;
  int64_t axis = 0;
  std::string_view reason = {};
};
using Kind = Share::Kind;

Share refused(std::string_view reason) { return {Kind::Refused, 0, reason}; }

class Splitter {
 public:
  Splitter(const Graph& graph, const Binding& binding, const std::vector<int64_t>& axes)
      : graph_(graph), binding_(binding), axes_(axes) {}

  Splitting split() && {
    for (const Node& node : graph_.nodes()) shares_.push_back(share_of(node));
    for (const Term& output : graph_.outputs()) {
      if (accepted(output).kind == Kind::Piece) refuse("a result keeps the axis");
      result_.finish.roots.push_back(output.node);
    }
    for (int check = 0; const Requirement& requirement : graph_.requirements()) {
      const Kind kind = accepted(requirement.holds).kind;
      (kind == Kind::None || kind == Kind::Piece ? result_.partial : result_.finish).checks.push_back(check++);
    }
    for (const Splitting::Sweep& sweep : result_.sweeps) {
      result_.partial.roots.push_back(sweep.node);
      // A sweep's states follow it.
      const auto count = std::ssize(graph_.nodes()[sweep.node].as<ReduceNode>()->reducer.monoid.identity);
      for (int state = 1; state <= count; ++state) result_.finish.inputs.push_back(sweep.node + state);
      const TravellingState travelling = state_between_pieces(graph_, sweep.node);
      for (const int64_t scalar : travelling.scaled_scalars())
        result_.finish.scaled.push_back(sweep.node + 1 + static_cast<int>(scalar));
    }
    return std::move(result_);
  }

 private:
  [[noreturn]] static void refuse(std::string_view reason) {
    fail<TypeError>("it cannot be computed in one pass over pieces, since {}", reason);
  }

  const Share& share(Term term) const { return shares_[term.node]; }
  const Share& accepted(Term term) const {
    if (share(term).kind == Kind::Refused) refuse(share(term).reason);
    return share(term);
  }

  Share share_of(const Node& node) {
    if (const auto* input = node.as<InputNode>()) return input_share(node, input->index);
    if (node.as<CustomNode>() != nullptr) refuse("it calls a custom operation");
    for (const Term& operand : node.operands) {
      if (share(operand).kind == Kind::Refused) return share(operand);
    }
    if (node.operands.empty()) return {};
    const Share& first = share(node.operands[0]);
    if (const auto* extent = node.as<ExtentNode>())
      return {first.kind == Kind::Piece && first.axis == extent->axis ? Kind::Length : Kind::None};
    if (node.as<GuardNode>() != nullptr && node.operands.size() == 2 && first.kind == share(node.operands[1]).kind)
      return {};
    if (node.as<GuardNode>() != nullptr && first.kind == Kind::Length) refuse("Python looks at the length of the axis");
    if (node.as<MapNode>() != nullptr || node.as<StateNode>() != nullptr) return joined(node);
    if (node.as<BroadcastNode>() != nullptr) return broadcast_share(node);
    if (const auto* parts = node.as<ConcatenateNode>()) return unless_cut_along({parts->axis}, joined(node));
    if (const auto* gather = node.as<GatherNode>()) return unless_cut_along(gather->axes, joined(node));
    if (const auto* slide = node.as<SlideNode>())
      return first.kind == Kind::Piece && first.axis == slide->axis ? refused(kReshaped) : view_share(node);
    return node.sweeps() ? sweep_share(node) : view_share(node);
  }

  static Share unless_cut_along(const Dims& axes, const Share& share) {
    return share.kind == Kind::Piece && std::ranges::count(axes, share.axis) > 0 ? refused(kReshaped) : share;
  }

  Share input_share(const Node& node, int64_t index) {
    result_.partial.inputs.push_back(node.result.node);
    if (index < std::ssize(axes_)) return {Kind::Piece, axes_[index]};
    result_.finish.inputs.push_back(node.result.node);
    return {};
  }

  /// Of operands that broadcast.
  Share joined(const Node& node) const {
    const auto is_piece = [&](Term operand) { return share(operand).kind == Kind::Piece; };
    const auto piece = std::ranges::find_if(node.operands, is_piece);
    if (piece == node.operands.end()) {
      if (std::ranges::all_of(node.operands, [&](Term operand) { return share(operand).kind == Kind::None; }))
        return {};
      return {node.is_host_scalar ? Kind::Length : Kind::Merged};
    }
    const int64_t from_the_end = piece->rank - share(*piece).axis;
    for (const Term& operand : node.operands) {
      const int64_t axis = operand.rank - from_the_end;
      if (share(operand).kind == Kind::Merged) return refused("elements meet a statistic of all the pieces");
      if (share(operand).kind == Kind::Length) return refused("elements meet the length of the axis");
      if (is_piece(operand) ? share(operand).axis != axis : axis >= 0 && binding_[operand].shape[axis] != 1)
        return refused("the axis meets one that is not cut with it");
    }
    return {Kind::Piece, node.result.rank - from_the_end};
  }

  Share sweep_share(const Node& node) {
    const Share operands = joined(node);
    if (operands.kind != Kind::Piece) return operands;
    if (const auto* scan = node.as<ScanNode>())
      return scan->axis == operands.axis ? refused("a scan or a window runs along the axis") : operands;
    if (const auto* sort = node.as<SortNode>())
      return sort->axes[operands.axis] ? refused("an order statistic needs all the elements of the axis") : operands;
    const ReduceNode& reduce = *node.as<ReduceNode>();
    if (!reduce.axes[operands.axis]) return operands;
    if (!reduce.reducer.monoid.is_commutative && list_of(reduce.axes)[0] != operands.axis)
      return refused("a reduction in order has an axis before the one that is cut");
    result_.sweeps.push_back({node.result.node, operands.axis});
    return {Kind::Merged};
  }

  /// A mask may take the length of its array.
  Share broadcast_share(const Node& node) {
    const Share& array = share(node.operands[0]);
    const Terms extents = slice(node.operands, 1, node.result.rank);
    const auto is_length = [&](Term extent) { return share(extent).kind == Kind::Length; };
    const int64_t axis = std::ranges::find_if(extents, is_length) - extents.begin();
    if (axis == node.result.rank) return array.kind == Kind::Piece ? refused(kReshaped) : array;
    const int64_t own_axis = axis - node.result.rank + node.operands[0].rank;
    const bool fits = array.kind == Kind::Piece ? array.axis == own_axis
                                                : array.kind == Kind::None &&
                                                      (own_axis < 0 || binding_[node.operands[0]].shape[own_axis] == 1);
    if (!fits || std::ranges::count_if(extents, is_length) > 1 || graph_[extents[axis]].as<ExtentNode>() == nullptr)
      return refused(kReshaped);
    result_.partial.open_extents.push_back(extents[axis].node);
    return {Kind::Piece, axis};
  }

  Share view_share(const Node& node) const {
    const Share& array = share(node.operands[0]);
    const auto is_length = [&](Term operand) { return share(operand).kind == Kind::Length; };
    if (node.as<ArrangeNode>() == nullptr && std::ranges::any_of(node.operands, is_length))
      return refused("a range, an index or a shape depends on the length of the axis");
    if (array.kind != Kind::Piece) return {array.kind == Kind::None ? Kind::None : Kind::Merged};
    const std::optional<IndexingMap>& view = binding_[node.result].view;
    const auto* part = node.as<SliceNode>();
    if (!view || (part != nullptr && part->axis == array.axis)) return refused(kReshaped);
    const int64_t axis =
        std::ranges::find(view->walks, array.axis, &IndexingMap::Walk::dimension) - view->walks.begin();
    return axis < node.result.rank ? Share{Kind::Piece, axis} : refused(kReshaped);
  }

  static constexpr std::string_view kReshaped = "the axis is sliced, indexed or reshaped";

  const Graph& graph_;
  const Binding& binding_;
  const std::vector<int64_t>& axes_;
  std::vector<Share> shares_;
  Splitting result_;
};

}  // namespace

Splitting split_graph(const Graph& graph, const Binding& binding, const std::vector<int64_t>& axes) {
  return Splitter(graph, binding, axes).split();
}

}  // namespace tilefold

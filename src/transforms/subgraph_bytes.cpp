#include "transforms/subgraph_bytes.h"

#include "support/archive.h"

namespace tilefold {

// Archives find these by their arguments' namespace, and a reader writes to what it is given.
// NOLINTBEGIN(misc-use-internal-linkage, misc-const-correctness)

void fields(auto& archive, Number& x) { archive(x.dtype, x.bits); }
void fields(auto& archive, Instruction& x) { archive(x.op, x.dtype, x.slots[0], x.slots[1], x.slots[2], x.immediate); }
void fields(auto& archive, Function& x) { archive(x.params, x.instructions, x.results); }
void fields(auto& archive, Monoid& x) { archive(x.identity, x.combine, x.is_commutative); }
void fields(auto& archive, LeafPass& x) { archive(x.lift, x.monoid, x.finish); }
void fields(auto& archive, RangeStep& x) { archive(x.role, x.hazard, x.function); }
void fields(auto& archive, Reducer& x) { archive(x.name, x.elements, x.passes, x.monoid, x.single, x.needs_chains); }
void fields(auto& archive, Window& x) { archive(x.length, x.lead); }
void fields(auto& archive, Term& x) { archive(x.node, x.dtype, x.rank); }
void fields(auto& archive, Requirement& x) { archive(x.holds, x.message, x.culprit); }

void fields(auto& archive, Scanner& x) {
  archive(x.name, x.monoid, x.fresh, x.advance, x.finish, x.is_sequential, x.longest_interval, x.long_combine);
}

template <size_t Index = 0>
void choose_kind(Node::Kind& kind, size_t index) {
  if constexpr (Index < std::variant_size_v<Node::Kind>) {
    index == Index ? static_cast<void>(kind.emplace<Index>()) : choose_kind<Index + 1>(kind, index);
  }
}

void fields(auto& archive, Node& x) {
  size_t index = x.kind.index();
  archive(index, x.operands, x.result);
  if (index != x.kind.index()) choose_kind(x.kind, index);
  if (auto* constant = std::get_if<ConstantNode>(&x.kind)) return archive(constant->value);
  if (auto* map = std::get_if<MapNode>(&x.kind))
    return archive(map->function, map->is_inlined, map->step, map->neutral);
  if (auto* state = std::get_if<StateNode>(&x.kind)) return archive(state->index);
  if (auto* pick = std::get_if<PickNode>(&x.kind)) return archive(pick->axis);
  if (auto* part = std::get_if<SliceNode>(&x.kind)) return archive(part->axis, part->has_start, part->has_stop);
  if (auto* scan = std::get_if<ScanNode>(&x.kind))
    return archive(scan->label, scan->scanner, scan->axis, scan->is_reversed, scan->is_exclusive, scan->window);
  if (auto* reduce = std::get_if<ReduceNode>(&x.kind)) {
    uint64_t axes = reduce->axes.to_ullong();
    archive(reduce->label, reduce->reducer, axes, reduce->is_masked, reduce->group_count);
    if (axes != reduce->axes.to_ullong()) reduce->axes = axes;
  } else if (auto* arrange = std::get_if<ArrangeNode>(&x.kind)) {
    std::vector<int64_t> dimensions(arrange->dimensions.begin(), arrange->dimensions.end());
    archive(dimensions);
    if (Dims(dimensions) != arrange->dimensions) arrange->dimensions = Dims(dimensions);
  } else if (x.as<InputNode>() == nullptr && x.as<ScalarNode>() == nullptr && x.as<ReshapeNode>() == nullptr) {
    throw InternalError("a node of this kind cannot be sent");
  }
}
// NOLINTEND(misc-use-internal-linkage, misc-const-correctness)

namespace {

constexpr std::string_view kTitle = "tilefold task " TILEFOLD_VERSION;

}  // namespace

std::string to_bytes(const Subgraph& subgraph) {
  const Graph& graph = subgraph.graph;
  ArchiveWriter archive;
  archive(graph.name(), graph.nodes(), graph.outputs(), graph.requirements(), subgraph.scalars);
  return archive.sealed(kTitle);
}

Subgraph subgraph_from(std::string_view bytes) {
  std::string name;
  std::vector<Node> nodes;
  Terms outputs;
  std::vector<Requirement> requirements;
  std::vector<Number> scalars;
  ArchiveReader(bytes, kTitle)(name, nodes, outputs, requirements, scalars);

  Graph graph(name);
  std::vector<Terms> copies;
  const auto copy_of = [&](Term term) { return copies.at(term.node).at(0); };
  for (Node& node : nodes) {
    if (node.as<InputNode>() != nullptr) {
      copies.push_back({graph.input("a piece", node.result.dtype, node.result.rank)});
    } else if (node.as<ScalarNode>() != nullptr) {
      copies.push_back({graph.scalar(node.result.dtype)});
    } else if (const auto* state = node.as<StateNode>()) {
      copies.push_back({copies.at(node.operands[0].node).at(state->index)});
    } else {
      for (Term& operand : node.operands) operand = copy_of(operand);
      copies.push_back(replay(node.kind, node.operands, graph));
    }
  }
  for (const Term& output : outputs) graph.output(copy_of(output));
  for (const auto& [holds, message, culprit] : requirements)
    graph.require({copy_of(holds), message, culprit ? std::optional(copy_of(*culprit)) : std::nullopt});
  return {std::move(graph), std::move(scalars)};
}

}  // namespace tilefold

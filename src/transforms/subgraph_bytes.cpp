#include "transforms/subgraph_bytes.h"

#include "support/archive.h"

namespace tilefold {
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
      copies.push_back(graph.adopt(node, node.operands));
    }
  }
  for (const Term& output : outputs) graph.output(copy_of(output));
  for (const auto& [holds, message, culprit] : requirements)
    graph.require({copy_of(holds), message, culprit ? std::optional(copy_of(*culprit)) : std::nullopt});
  return {std::move(graph), std::move(scalars)};
}

}  // namespace tilefold

#include "api/function_identity.h"

#include <fmt/format.h>

#include <algorithm>

#include "shape/memory.h"
#include "support/archive.h"
#include "support/text.h"

namespace tilefold {
namespace {

/// Raise it whenever a function's graph, or the fields of a node, change. The stored states among the tests' data fail
/// if that is forgotten.
constexpr int kGraphEdition = 1;

std::string contents_of(const View& array) {
  std::string elements(dense_bytes(array), '\0');
  copy_elements(array, {elements.data(), Spec(array.dtype, array.shape)});
  return tuple_text(array.shape) + fingerprint(elements);
}

/// Ignores the order of the instructions, which depends on the order in which the C++ compiler evaluates arguments.
Digest hash_of_expressions(const Function& function) {
  std::vector<Digest> hashes;
  const auto hashes_of = [&](std::span<const int> places) {
    std::vector<Digest> found;
    for (const int place : places) found.push_back(hashes[place]);
    return found;
  };
  for (const Instruction& step : function.instructions)
    hashes.push_back(digest_of_fields(step.op, step.dtype, step.immediate, hashes_of(step.operands())));
  return digest_of_fields(hashes_of(function.results));
}

Digest hash_of_monoid(const std::string& name, const Monoid& monoid) {
  return digest_of_fields(name, monoid.identity, hash_of_expressions(monoid.combine));
}

/// Leaves out how a node computes, such as a reducer's passes over a leaf.
Digest hash_of_meaning(const Node& node) {
  if (const auto* map = node.as<MapNode>()) return hash_of_expressions(map->function);
  if (const auto* reduce = node.as<ReduceNode>())
    return digest_of_fields(hash_of_monoid(reduce->reducer.name, reduce->reducer.monoid), reduce->axes,
                            reduce->group_count);
  if (const auto* scan = node.as<ScanNode>()) {
    return digest_of_fields(hash_of_monoid(scan->scanner.name, scan->scanner.monoid), scan->axis, scan->is_reversed,
                            scan->is_exclusive, scan->window);
  }
  return hash_of(node.kind);
}

std::string_view edition_of(std::string_view identity) { return identity.substr(0, identity.find(' ')); }

}  // namespace

std::string identity_of_function(const Graph& graph, std::span<const Number> numbers, std::span<const View> captured) {
  const auto is_input = [](const Node& node) { return node.as<InputNode>() != nullptr; };
  const int64_t arguments = std::ranges::count_if(graph.nodes(), is_input) - std::ssize(captured);
  const auto own_hash = [&](const Node& node) {
    if (const auto* number = node.as<ScalarNode>()) return digest_of_fields(numbers[number->index]);
    const auto* input = node.as<InputNode>();
    if (input == nullptr) return hash_of_meaning(node);
    return input->index < arguments ? digest_of_fields(input->index)
                                    : digest_of(contents_of(captured[input->index - arguments]));
  };
  std::vector<Digest> hashes;
  const auto hashes_of = [&](const Terms& terms) {
    std::vector<Digest> found;
    for (const Term& term : terms) found.push_back(hashes[term.node]);
    return found;
  };
  for (const Node& node : graph.nodes())
    hashes.push_back(digest_of_fields(node.result.dtype, hashes_of(node.operands), own_hash(node)));
  return fmt::format("{} {}", kGraphEdition, fingerprint_of(hashes_of(graph.outputs())));
}

bool are_different_functions(std::string_view a, std::string_view b) {
  return edition_of(a) == edition_of(b) && a != b;
}

}  // namespace tilefold

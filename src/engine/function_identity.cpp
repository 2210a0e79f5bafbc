#include "engine/function_identity.h"

#include <fmt/core.h>

#include <algorithm>

#include "shape/memory.h"
#include "support/hash.h"
#include "support/text.h"

namespace tilefold {
namespace {

/// Raise it whenever a function's graph, or the text of a node, changes. The stored states among the tests' data fail
/// if that is forgotten.
constexpr int kGraphEdition = 1;

std::string contents_of(const View& array) {
  std::string elements(array.size() * bytes_of(array.dtype), '\0');
  copy_elements(array, {elements.data(), Spec(array.dtype, array.shape)});
  return tuple_text(array.shape) + fingerprint(elements);
}

std::string_view edition_of(std::string_view identity) { return identity.substr(0, identity.find(' ')); }

}  // namespace

std::string identity_of_function(const Graph& graph, std::span<const Number> numbers, std::span<const View> captured) {
  const auto is_input = [](const Node& node) { return node.as<InputNode>() != nullptr; };
  const int64_t arguments = std::ranges::count_if(graph.nodes(), is_input) - std::ssize(captured);
  std::vector<std::string> hashes;
  const auto hash_of = [&](Term term) { return hashes[term.node]; };
  for (const Node& node : graph.nodes()) {
    std::string text = describe(node.kind);
    if (const auto* input = node.as<InputNode>())
      text = input->index < arguments ? std::to_string(input->index) : contents_of(captured[input->index - arguments]);
    if (const auto* number = node.as<ScalarNode>()) text = numbers[number->index].to_string();
    hashes.push_back(fingerprint(
        fmt::format("{} {} {}", name_of(node.result.dtype), comma_separated(node.operands, hash_of), text)));
  }
  return fmt::format("{} {}", kGraphEdition, fingerprint(comma_separated(graph.outputs(), hash_of)));
}

bool are_different_functions(std::string_view a, std::string_view b) {
  return edition_of(a) == edition_of(b) && a != b;
}

}  // namespace tilefold

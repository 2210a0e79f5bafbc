#include "graph/graph.h"

#include <algorithm>

#include "support/overloaded.h"
#include "support/text.h"

namespace tilefold {
namespace {

std::string reference(const Tensor& tensor) { return fmt::format("t{}.{}", tensor.node, tensor.result); }

std::string describe(const Node& node) {
  const std::string operands = comma_separated(node.operands, reference);
  return std::visit(
      Overloaded{
          [](const InputNode& input) { return "input " + input.name; },
          [&](const MapNode& map) { return fmt::format("map {} {}", operands, map.function.to_string()); },
          [&](const ReduceNode& reduce) {
            return fmt::format("{}reduce {} of {} over {}", reduce.is_masked ? "masked " : "", reduce.reducer.name,
                               operands, tuple_text(list_of(reduce.axes)));
          },
          [&](const CountNode& count) {
            return fmt::format("count {} over {}", operands, tuple_text(list_of(count.axes)));
          },
      },
      node.kind);
}

}  // namespace

Tensors Graph::add(Node node, const std::vector<DType>& dtypes, int64_t least_rank) {
  int64_t rank = least_rank;
  for (const Tensor& operand : node.operands) rank = std::max(rank, operand.rank);
  for (const DType dtype : dtypes) {
    node.results.push_back({static_cast<int>(nodes_.size()), static_cast<int>(node.results.size()), dtype, rank});
  }
  return nodes_.emplace_back(std::move(node)).results;
}

Tensor Graph::input(std::string name, DType dtype, int64_t rank, bool byte_swapped) {
  return add({InputNode{std::move(name), byte_swapped}, {}, {}}, {dtype}, rank)[0];
}

Tensor Graph::map(const Tensors& operands, const std::function<Value(const Values&)>& body) {
  std::vector<DType> params;
  for (const Tensor& operand : operands) params.push_back(operand.dtype);
  const Function function = build_function(params, [&](const Values& values) { return Values{body(values)}; });
  return add({MapNode{function}, operands, {}}, function.result_dtypes())[0];
}

Tensor Graph::cast(Tensor x, DType to) {
  return x.dtype == to ? x : map({x}, [&](const Values& v) { return tilefold::cast(v[0], to); });
}

Tensors Graph::reduce(Reducer reducer, Tensors elements, std::optional<Tensor> mask, AxisSet axes) {
  if (mask) elements.push_back(*mask);
  const std::vector<DType> state = reducer.monoid.dtypes();
  return add({ReduceNode{std::move(reducer), axes, mask.has_value()}, std::move(elements), {}}, state);
}

Tensor Graph::count(Tensor x, AxisSet axes) { return add({CountNode{axes}, {x}, {}}, {DType::Int64})[0]; }

std::string Graph::to_string() const {
  TextWriter out;
  out.block("graph " + name_, [&] {
    for (const Node& node : nodes_) {
      const auto typed = [](const Tensor& t) { return fmt::format("{}: {}", reference(t), name_of(t.dtype)); };
      out.line("{} = {}", comma_separated(node.results, typed), describe(node));
    }
    for (const Requirement& requirement : requirements_) {
      out.line("require {} or \"{}\"", reference(requirement.holds), requirement.message);
    }
    for (const GraphOutput& output : outputs_) out.line("output {}", reference(output.value));
  });
  return out.text();
}

}  // namespace tilefold

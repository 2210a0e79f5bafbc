// Prints a graph, for debugging.

#include <array>

#include "graph/custom_definition.h"
#include "graph/graph.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilefold {
namespace {

std::string reference(const Term& term) { return fmt::format("t{}", term.node); }

std::string describe_map(const MapNode& map) {
  constexpr std::array kRoles = {"inner step", "join", "statistic", "significand", "exponent"};
  constexpr std::array kHazards = {"sum", "recurrence", "squares", "product"};
  const std::string neutral = map.neutral ? fmt::format("{} or else ", map.neutral->to_string()) : "";
  if (!map.step) return neutral + (map.is_inlined ? "inlined map " : "map ") + map.function.to_string();
  return fmt::format("{}{} of {} {}", neutral, kRoles.at(static_cast<size_t>(map.step->role)),
                     kHazards.at(static_cast<size_t>(map.step->hazard)), map.step->function.to_string());
}

std::string describe(const Node::Kind& kind) {
  const Overloaded details = {
      [](const InputNode& input) { return fmt::format("input {} {}", input.index, input.name); },
      [](const ScalarNode& scalar) { return fmt::format("scalar {}", scalar.index); },
      [](const ConstantNode& constant) { return "constant " + constant.value.to_string(); },
      [](const ExtentNode& extent) { return fmt::format("extent {}", extent.axis); },
      [](const GuardNode& guard) { return "guard " + guard.expected.to_string(); },
      [](const RangeNode&) { return std::string("range"); },
      [](const MapNode& map) { return describe_map(map); },
      [](const ReduceNode& reduce) {
        return fmt::format("{}reduce {}over {}{} with {}", reduce.is_masked ? "masked " : "",
                           reduce.if_empty ? "one or more " : "", tuple_text(list_of(reduce.axes)),
                           reduce.group_count ? " into " + counted(*reduce.group_count, "group") : "",
                           reduce.reducer.to_string());
      },
      [](const ScanNode& scan) {
        return fmt::format("{}scan {} {}{} with {}", scan.is_exclusive ? "exclusive " : "",
                           scan.is_reversed ? "back along" : "along", scan.axis,
                           scan.window ? " " + scan.window->to_string() : "", scan.scanner.to_string());
      },
      [](const SortNode& sort) {
        return fmt::format("along {} {}", tuple_text(list_of(sort.axes)), to_string(sort.query));
      },
      [](const StateNode& state) { return fmt::format("state {}", state.index); },
      [](const CustomNode& custom) {
        return fmt::format("custom {} #{} turn {} on {}", custom.use->op->label, custom.use->op->serial, custom.turn,
                           comma_separated(custom.use->arguments, [](const auto& x) { return name_of(x.dtype); }));
      },
      [](const ResultNode& result) { return fmt::format("argument {}", result.argument); },
      [](const ArrangeNode& arrange) { return "arrange " + tuple_text(arrange.dimensions); },
      [](const SliceNode& slice) {
        return fmt::format("slice {} {}:{}", slice.axis, slice.has_start ? "start" : "", slice.has_stop ? "stop" : "");
      },
      [](const PickNode& pick) { return fmt::format("pick {}", pick.axis); },
      [](const BroadcastNode&) { return std::string("broadcast"); },
      [](const ReshapeNode&) { return std::string("reshape"); },
      [](const SlideNode& slide) { return fmt::format("slide along {}", slide.axis); },
      [](const ConcatenateNode& joined) { return fmt::format("concatenate along {}", joined.axis); },
      [](const GatherNode& gather) { return "gather along " + tuple_text(gather.axes); },
  };
  return std::visit(details, kind);
}

}  // namespace

std::string Graph::to_string() const {
  TextWriter out;
  out.block("graph " + name_, [&] {
    for (const Node& node : nodes_) {
      out.line("{}: {} = ({}) {}", reference(node.result), name_of(node.result.dtype),
               comma_separated(node.operands, reference), describe(node.kind));
    }
    for (const Requirement& requirement : requirements_) {
      out.line("require {} or \"{}\"", reference(requirement.holds), requirement.message);
    }
    out.line("output {}", comma_separated(outputs_, reference));
  });
  return out.text();
}

}  // namespace tilefold

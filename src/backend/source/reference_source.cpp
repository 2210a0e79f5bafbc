#include "backend/source/reference_source.h"

#include "backend/source/c_printer.h"
#include "backend/source/source_text.h"
#include "support/overloaded.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

std::string term_name(const Term& term) { return fmt::format("t{}", term.node); }
std::string term_list(const Terms& terms) { return '{' + comma_separated(terms, term_name) + '}'; }
std::string value_text(Number number) { return fmt::format("Value({})", c_literal(number)); }

std::string lambda_text(const Function& function) {
  std::vector<std::string> arguments;
  arguments.reserve(function.params.size());
  for (const DType dtype : function.params)
    arguments.push_back(fmt::format("static_cast<{}>(x[{}])", c_type(dtype), arguments.size()));
  TextWriter body;
  const std::vector<std::string> results = print_c(function, arguments, body);
  body.line("return Values{{{}}};",
            comma_separated(results, [](const std::string& x) { return fmt::format("Value({})", x); }));
  const bool reads = std::ranges::count(function.instructions, Op::Param, &Instruction::op) > 0;
  return filled("[](const Values&@X@) {\n  @BODY@\n", {{"X", reads ? " x" : ""}, {"BODY", body.text()}}) + '}';
}

std::string identity_text(const Monoid& monoid) { return '{' + comma_separated(monoid.identity, value_text) + '}'; }

std::string node_text(const Node& node, const Binding& example) {
  const Terms& x = node.operands;
  const auto from = [&](int64_t first) { return term_list(slice(x, first, std::ssize(x) - first)); };
  const auto number = [&] { return fmt::format("Scalar({})", value_text(example[node.result].value)); };
  const Overloaded texts = {
      [&](const InputNode& input) { return fmt::format("inputs[{}]", input.index); },
      [&](const ScalarNode&) { return number(); },
      [&](const ConstantNode& constant) { return fmt::format("Scalar({})", value_text(constant.value)); },
      [&](const GuardNode&) { return std::string(); },
      [&](const ExtentNode& extent) { return fmt::format("Scalar({}.shape[{}])", term_name(x[0]), extent.axis); },
      [&](const RangeNode&) { return fmt::format("Range({})", term_name(x[0])); },
      [&](const MapNode& map) { return fmt::format("Map({}, {})", from(0), lambda_text(map.function)); },
      [&](const ReduceNode& reduce) {
        const Monoid& monoid = reduce.reducer.monoid;
        return fmt::format("Reduce({}.shape, {:#b}, {}, /*isMasked=*/{}, {}, {}, {})", term_name(x[0]),
                           reduce.axes.to_ulong(), from(1), reduce.is_masked, identity_text(monoid),
                           lambda_text(reduce.reducer.single), lambda_text(monoid.combine));
      },
      [&](const ScanNode& scan) {
        return fmt::format("Scan({}.shape, {}, {}, /*isReversed=*/{}, /*isExclusive=*/{}, {}, {}, {})", term_name(x[0]),
                           scan.axis, from(1), scan.is_reversed, scan.is_exclusive, identity_text(scan.scanner.monoid),
                           lambda_text(scan.scanner.advance), lambda_text(scan.scanner.finish));
      },
      [&](const SortNode& sort) {
        const auto& selection = std::get<Selection>(sort.query);
        const Number gap =
            selection.gaps == Selection::Gaps::None ? Number::highest(DType::Float32) : Number::highest(x[1].dtype);
        return fmt::format("Select({}.shape, {:#b}, {}, /*gap=*/{}, /*skipsGaps=*/{}, {})", term_name(x[0]),
                           sort.axes.to_ulong(), from(1), value_text(gap), selection.gaps == Selection::Gaps::Skipped,
                           lambda_text(selection.rank));
      },
      [&](const StateNode& state) { return fmt::format("{}[{}]", term_name(x[0]), state.index); },
      [&](const CustomNode&) { return std::string(); },
      [&](const ResultNode&) { return std::string(); },
      [&](const ArrangeNode& arrange) {
        return fmt::format("Arrange({}, {{{}}})", term_name(x[0]),
                           comma_separated(arrange.dimensions, [](int64_t d) { return std::to_string(d); }));
      },
      // The extent of an axis that is sliced or picked from is fixed.
      [&](const SliceNode& cut) {
        const IndexingMap view = example[node.result].view.value_or(IndexingMap());
        return fmt::format("Slice({}, {}, {}, {}, {})", term_name(x[0]), cut.axis, view.origin[cut.axis].hint(),
                           view.walks[cut.axis].step.hint(), example[node.result].shape[cut.axis]);
      },
      [&](const PickNode& pick) {
        return fmt::format("Pick({}, {}, {})", term_name(x[0]), pick.axis, term_name(x[1]));
      },
      [&](const BroadcastNode&) { return fmt::format("Broadcast({}, ShapeFrom({}))", term_name(x[0]), from(1)); },
      [&](const ReshapeNode&) { return fmt::format("Reshape({}, ShapeFrom({}))", term_name(x[0]), from(1)); },
      [&](const SlideNode& slide) {
        return fmt::format("Slide({}, {}, {})", term_name(x[0]), slide.axis, term_name(x[1]));
      },
      [&](const ConcatenateNode& joined) { return fmt::format("Concatenate({}, {})", from(0), joined.axis); },
      [&](const GatherNode&) -> std::string { throw InternalError("no device gathers"); },
  };
  return std::visit(texts, node.kind);
}

}  // namespace

std::string reference_source(const Graph& traced, const Binding& example) {
  const Graph graph = traced.without_rescues();
  if (!graph.custom_operations().empty()) return "// The host cannot compute a custom operation.\nreturn {};\n";
  std::vector<bool> is_needed(graph.nodes().size());
  for (const Term& output : graph.outputs()) is_needed[output.node] = true;
  for (size_t i = is_needed.size(); i-- > 0;) {
    for (const Term& operand : graph.nodes()[i].operands)
      is_needed[operand.node] = is_needed[operand.node] || is_needed[i];
  }
  TextWriter out;
  for (const Node& node : graph.nodes()) {
    if (is_needed[node.result.node]) out.line("const auto {} = {};", term_name(node.result), node_text(node, example));
  }
  out.line("return {};", term_list(graph.outputs()));
  return out.text();
}

}  // namespace tilefold

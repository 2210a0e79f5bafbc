#include "backend/ascend/emit.h"

#include <algorithm>
#include <set>

#include "backend/ascend/emit/projects.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold::ascend {
namespace {

constexpr size_t kLongestName = 64;

bool is_usable(std::string_view name) { return is_plain_identifier(name) && name.size() <= kLongestName; }

/// Gives each parameter the name that it asks for if that is plain and free, and otherwise a numbered one.
class Namer {
 public:
  std::string take(std::span<const std::string> wanted, size_t place, std::string_view stem, bool is_alone = false) {
    std::string name = place < wanted.size() && is_usable(wanted[place]) ? wanted[place] : "";
    if (name.empty() && is_alone) name = stem;
    // Macros have the names in capitals.
    for (size_t number = place; name.empty() || !taken_.insert(upper_case(name)).second; ++number)
      name = fmt::format("{}{}", stem, number);
    return name;
  }

 private:
  std::set<std::string> taken_ = {"AXES", "KEEP_DIMS", "NOOP_WITH_EMPTY_AXES"};
};

std::string operator_name(const std::string& given, const std::string& function) {
  if (given.empty()) return is_usable(function) ? function : "formula";
  if (!is_usable(given)) {
    fail<ValueError>(
        "the name '{}' will not do: expected up to {} letters, digits and single underscores, with a letter first",
        given.substr(0, 2 * kLongestName), kLongestName);
  }
  return given;
}

void name_parameters(Operator& op, const ArgumentNames& names, const EmitArgs& args) {
  const Instance& first = op.first();
  Namer namer;
  for (size_t i = 0; i < first.open.binding.inputs().size(); ++i)
    op.inputs.push_back({namer.take(names.arrays, i, "x", i == 0)});
  const std::vector<int64_t> pinned = first.graph.pinned_scalars();
  for (const Number& value : first.open.binding.scalars()) {
    const size_t i = op.attributes.size();
    const bool is_fixed = i >= names.numbers.size() || names.numbers[i].empty() || std::ranges::count(pinned, i) > 0;
    op.attributes.push_back({is_fixed ? "" : namer.take(names.numbers, i, "number"), value});
  }
  const size_t checks = first.graph.output_checks().size();
  const size_t results = first.graph.outputs().size() - checks;
  for (size_t i = 0; i < results; ++i) op.outputs.push_back(namer.take(args.result_names, i, "y", results == 1));
  for (size_t i = 0; i < checks; ++i) op.outputs.push_back(namer.take({}, i, "is_valid", checks == 1));

  for (const auto& [name, fill] : args.optional) {
    const size_t place = std::ranges::find(names.arrays, name) - names.arrays.begin();
    if (place == names.arrays.size())
      fail<ValueError>("optional names '{}', and the arrays are {}", name,
                       comma_separated(names.arrays, std::identity()));
    if (place == 0)
      fail<ValueError>("{} cannot be optional, since the first array decides the dtype and the shape", name);
    op.inputs.at(place).fill = fill;
  }
}

void open_axes(Instance& instance) {
  const std::optional<Geometry> chosen = chosen_axes_geometry(instance.graph, instance.open);
  if (std::ranges::none_of(instance.graph.nodes(), &Node::sweeps))
    throw ValueError("there is no reduction or scan whose axes could be chosen");
  if (!chosen) {
    throw ValueError(
        "the axes cannot be left to each call: all reductions must be over the same axes of the first array, and every "
        "other "
        "array must have all its axes, the kept ones, the reduced ones or none");
  }
  instance.geometry = *chosen;
}

/// The instances share one list of parameters.
void check_alike(const Instance& first, const Instance& other) {
  const auto outline = [](const Instance& x) {
    return std::tuple(x.open.binding.inputs().size(), x.open.binding.scalars(), x.graph.outputs().size(),
                      x.graph.output_checks(), x.open.extents.size());
  };
  if (outline(first) != outline(other)) {
    fail<ValueError>("the formula has other inputs, results or checks for {} than for {}; emit the two apart",
                     name_of(other.dtype()), name_of(first.dtype()));
  }
}

}  // namespace

SourceFiles emit(std::span<const Example> examples, const ArgumentNames& names, const EmitArgs& args,
                 const Platform& platform) {
  Operator op{.name = operator_name(args.name, examples[0].graph->name()),
              .has_axes_input = args.axes == EmitArgs::Axes::Input,
              .noop_with_empty_axes = args.noop_with_empty_axes};
  for (const auto& [graph, binding] : examples) {
    if (graph->outputs().empty()) throw ValueError("the formula has no result");
    Instance instance(*graph, binding, platform, {});
    if (std::ranges::count(op.instances, instance.dtype(), &Instance::dtype) > 0)
      fail<ValueError>("dtypes has {} twice", name_of(instance.dtype()));
    if (args.axes != EmitArgs::Axes::Fixed) open_axes(instance);
    op.instances.push_back(std::move(instance));
    check_alike(op.first(), op.instances.back());
  }
  name_parameters(op, names, args);
  return args.form == EmitArgs::Form::Direct ? direct_project(op) : registered_project(op);
}

}  // namespace tilefold::ascend

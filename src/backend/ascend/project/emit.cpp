#include "backend/ascend/project/emit.h"

#include <algorithm>
#include <cmath>

#include "backend/ascend/project/projects.h"
#include "backend/source/emitting.h"
#include "scalar/promotion.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold::ascend {
namespace {

void name_parameters(Operator& op, const ArgumentNames& names, const EmitArgs& args) {
  const Instance& first = op.first();
  Namer namer({"AXES", "KEEP_DIMS", "NOOP_WITH_EMPTY_AXES"});
  for (size_t i = 0; i < first.open.binding.inputs().size(); ++i)
    op.inputs.push_back({namer.take(names.arrays, i, "x", i == 0)});
  for (const Number& value : first.open.binding.scalars()) {
    const size_t i = op.attributes.size();
    const bool is_fixed = names.is_fixed(i, first.graph);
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
    for (const Instance& instance : op.instances) {
      const DType dtype = instance.buffers()[place].spec.dtype;
      const double held = Number::from_double(dtype, fill).as_double();
      if (is_float(dtype) ? std::isinf(held) && !std::isinf(fill) : held != fill)
        fail<ValueError>("optional gives {} the value {}, which {} cannot hold", name, fill, name_of(dtype));
    }
    op.inputs.at(place).fill = fill;
  }
}

/// Whether the formula uses a kept axis's extent as a number, as in `x.sum(1) / x.shape[0]`. In a call with other axes,
/// no single extent would correspond to it.
bool computes_with_a_kept_extent(const Instance& instance, AxisSet reduced) {
  const Extents shape = instance.open.binding.input_extents(0);
  std::vector<bool> is_kept(instance.graph.nodes().size());
  for (const Node& node : instance.graph.nodes()) {
    bool depends = std::ranges::any_of(node.operands, [&](const Term& operand) { return is_kept[operand.node]; });
    if (node.as<ExtentNode>() != nullptr) {
      const int64_t axis = std::ranges::find(shape, instance.open.binding.extent_read_by(node)) - shape.begin();
      depends = axis < shape.size() && !reduced[axis];
    }
    if (depends && !node.is_host_scalar && node.as<MapNode>() != nullptr) return true;
    is_kept[node.result.node] = depends && node.is_host_scalar;
  }
  return false;
}

/// Whether one `keep_dims` attribute can give every result its shape.
bool has_shapes_of_keep_dims(const Instance& instance, const Geometry& chosen) {
  const Extents shape = instance.open.binding.input_extents(0);
  Extents reduced;
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_reduced = chosen.axes.value_or(AxisSet())[axis];
    if (!is_reduced || chosen.keeps_dims) reduced.push_back(is_reduced ? 1 : shape[axis]);
  }
  const Terms& outputs = instance.graph.outputs();
  return std::ranges::all_of(std::span(outputs).first(outputs.size() - instance.graph.output_checks().size()),
                             [&](Term output) {
                               const Extents& own = instance.open.binding[output].extents;
                               return own == shape || own == reduced;
                             });
}

void open_axes(Instance& instance) {
  const std::optional<Geometry> chosen = chosen_axes_geometry(instance.graph, instance.open);
  if (!instance.graph.custom_operations().empty())
    throw ValueError("the axes cannot be left to each call: a custom operation has those of its signature");
  if (std::ranges::none_of(instance.graph.nodes(), &Node::sweeps))
    throw ValueError("there is no reduction or scan whose axes could be chosen");
  if (!chosen) {
    throw ValueError(
        "the axes cannot be left to each call: all reductions must be over the same axes of the first array, and every "
        "other array must have all its axes, the kept ones, the reduced ones or none");
  }
  if (computes_with_a_kept_extent(instance, chosen->axes.value_or(AxisSet())))
    throw ValueError("the axes cannot be left to each call: the formula computes with the extent of a kept axis");
  if (!has_shapes_of_keep_dims(instance, *chosen)) {
    throw ValueError(
        "the axes cannot be left to each call: each result must have the first array's shape or a reduction's, and all "
        "the same keepdims");
  }
  instance.geometry = *chosen;
}

/// The instances for all dtypes share one list of parameters, so they must agree on it. A backward operator need not
/// agree on its extents: it reads a float32 result, but computes a half again, whose extents are then tied to nothing.
void check_alike(const Instance& first, const Instance& other, bool is_backward) {
  const auto outline = [&](const Instance& x) {
    return std::tuple(x.open.binding.inputs().size(), x.open.binding.scalars(), x.graph.outputs().size(),
                      x.graph.output_checks(), is_backward ? 0 : x.open.extents.size());
  };
  if (outline(first) != outline(other)) {
    fail<ValueError>("the formula has other inputs, results or checks for {} than for {}; emit the two apart",
                     name_of(other.dtype()), name_of(first.dtype()));
  }
}

/// It has the forward operator's parameters, and then its results and their cotangents.
BackwardOperator backward_operator(const Operator& forward, std::span<const Example> examples,
                                   const Platform& platform) {
  if (forward.first().geometry.axes) throw ValueError("gradient needs axes that are fixed");
  const BackwardExample& first = *examples[0].backward;
  Operator op{.name = forward.name + "_backward", .chip = forward.chip};
  for (const Example& example : examples) {
    const BackwardExample& backward = *example.backward;
    op.instances.emplace_back(backward.graph, dense_binding(backward.graph, backward.binding), platform, std::nullopt);
    check_alike(op.first(), op.instances.back(), /*is_backward=*/true);
  }
  Namer namer;
  const auto take = [&](const std::string& name) { return namer.take({&name, 1}, 0, "x"); };
  for (const auto& [name, fill] : forward.inputs) op.inputs.push_back({take(name), fill});
  for (const auto& [name, value] : forward.attributes) {
    if (!name.empty() && std::ranges::count(first.graph.pinned_scalars(), op.attributes.size()) > 0)
      fail<ValueError>("the gradient holds for only one value of {}; let the function capture that number", name);
    op.attributes.push_back({name.empty() ? "" : take(name), value});
  }
  for (size_t i = 0; i < examples[0].graph->outputs().size(); ++i) op.inputs.push_back({take(forward.outputs[i])});
  for (const int64_t result : first.results) op.inputs.push_back({take("grad_" + forward.outputs[result])});
  for (const int64_t target : first.targets) op.outputs.push_back(take("grad_" + forward.inputs[target].name));
  while (op.outputs.size() < op.first().graph.outputs().size()) op.outputs.push_back(take("is_valid"));
  return {std::move(op), first.results, first.targets};
}

}  // namespace

SourceFiles emit(std::span<const Example> examples, const ArgumentNames& names, const EmitArgs& args,
                 const Platform& platform) {
  Operator op{.name = project_name(args.name, examples[0].graph->name()),
              .chip = chip_of(platform),
              .has_axes_input = args.axes == EmitArgs::Axes::Input,
              .noop_with_empty_axes = args.noop_with_empty_axes};
  for (const auto& [graph, binding, backward] : examples) {
    Instance instance(*graph, dense_binding(*graph, binding), platform, {});
    if (args.axes != EmitArgs::Axes::Fixed) open_axes(instance);
    op.instances.push_back(std::move(instance));
    check_alike(op.first(), op.instances.back(), /*is_backward=*/false);
  }
  name_parameters(op, names, args);
  if (args.form == EmitArgs::Form::Torch)
    return torch_project(op, args.gradient ? std::optional(backward_operator(op, examples, platform)) : std::nullopt);
  return args.form == EmitArgs::Form::Direct ? direct_project(op) : registered_project(op);
}

}  // namespace tilefold::ascend

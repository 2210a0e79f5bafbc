#include "backend/ascend/codegen/device_types.h"
#include "backend/ascend/codegen/kernel_source.h"
#include "backend/ascend/codegen/tiling_source.h"
#include "backend/ascend/project/projects.h"
#include "backend/source/c_printer.h"
#include "backend/source/reference_source.h"
#include "support/fail.h"

namespace tilefold::ascend {
namespace {

std::string input_dtypes(const Instance& instance) {
  return comma_separated(instance.open.binding.inputs(), [](const Spec& input) { return kit_dtype(input.dtype); });
}

/// The inputs' shapes in the check program, where `n` holds the open extents from its command line.
std::string input_shapes(const OpenProgram& open) {
  const auto size_text = [](const Extent& extent) {
    const std::optional<Symbol> symbol = extent.as_symbol();
    return symbol ? fmt::format("n[{}]", symbol->index) : std::to_string(extent.hint());
  };
  const auto inputs = std::span(open.program.plain().program.buffers).first(open.binding.inputs().size());
  return comma_separated(
      inputs, [&](const Buffer& input) { return "Shape{" + comma_separated(input.extents(), size_text) + '}'; });
}

}  // namespace

SourceFiles launchable_files(const Operator& op) {
  const std::vector<std::string> arrays = op.array_names();
  const auto each = [&](std::string_view before, std::string_view after) {
    return comma_separated(arrays, [&](const std::string& name) { return fmt::format("{}{}{}", before, name, after); });
  };
  TextWriter launches;
  bool has_stages = false;
  for (const Instance& instance : op.instances) {
    launches.line("if (args.inputs[0].dtype == {}) LaunchFor<{}>(plan, arrays, workspace, stream);",
                  kit_dtype(instance.dtype()), device_type(instance.dtype()));
    for (const Version& version : instance.open.program.versions)
      has_stages = has_stages || (!version.is_mixed() && version.stages.size() > 1);
  }
  const auto address = [&](const std::string& name) { return fmt::format("arrays[{}]", &name - arrays.data()); };

  SourceFiles files;
  files[op.name + "_tiling_data.h"] = tiling_data_source(op);
  files[op.name + "_tiling.h"] = tiling_source(op, "");
  files[op.name + "_kernel.h"] = kernel_source(op);
  files.merge(bodies_of(op).files());
  files[op.name + ".h"] = from_template(op, "direct/launch.h", {{"ARRAYS", each("", "")}});
  std::map<std::string_view, std::string> values = {{"PARAMS", each("GM_ADDR ", "Gm") + ", GM_ADDR workspace"},
                                                    {"TENSORS", each("", "Gm") + ", workspace"},
                                                    {"ADDRESSES", comma_separated(arrays, address)}};
  const auto if_mixed = [&](std::string_view file) { return op.is_mixed() ? from_template(op, file, values) : ""; };
  values.insert(
      {{"MIXED_ENTRY", if_mixed("direct/mixed_entry.asc")},
       {"MIXED_LAUNCH", if_mixed("direct/mixed_launch.asc")},
       {"BASE_QUALIFIERS", has_stages ? "__schedmode__(1) __global__ __mix__(0, 1)" : "__global__ __vector__"},
       {"CACHE_LINE", op.chip.has_registers ? "256" : "512"},
       {"LIMITS", op.chip.has_registers ? "LimitsOf" : "MemBaseLimitsOf"},
       {"VECTOR", op.chip.has_registers ? ", platform->GetVecRegLen()" : ""},
       {"LAUNCHES", launches.text()}});
  files[op.name + ".asc"] = from_template(op, "direct/launch.asc", values);
  return files;
}

SourceFiles direct_project(const Operator& op) {
  if (op.name == "main" || op.name == "kernel_operator")
    fail<ValueError>("the name {} is taken by a file that the project needs", op.name);
  const std::vector<OpenExtent>& extents = op.first().open.extents;
  std::string usage = "check_" + op.name;
  for (const OpenExtent& extent : extents)
    usage += fmt::format(" {}{}.shape[{}]{}", &extent == extents.data() ? "[" : "", op.inputs[extent.input].name,
                         extent.axis, &extent == &extents.back() ? "]" : "");

  TextWriter references;
  TextWriter checks;
  for (const Instance& instance : op.instances) {
    const std::string name = "Reference" + camel_case(name_of(instance.dtype()));
    references.block(fmt::format("static Arrays {}([[maybe_unused]] const Arrays& inputs)", name),
                     [&] { references.lines(reference_source(instance.graph, instance.open.binding)); });
    references.lines("\n");
    checks.line("passes &= Check({{{}}}, {{{}}}, {}, stream);", input_dtypes(instance), input_shapes(instance.open),
                name);
  }
  const Geometry& geometry = op.first().geometry;
  const std::string axes = geometry.axes ? fmt::format("call.axes = {:#b};\ncall.keepDims = {};",
                                                       geometry.axes->to_ulong(), geometry.keeps_dims)
                                         : "";

  SourceFiles files = launchable_files(op);
  files["main.asc"] = from_template(
      op, "direct/main.asc",
      {{"USAGE", usage},
       {"REFERENCES", references.text()},
       {"AXES", axes},
       {"EXTENTS", comma_separated(extents, [](const OpenExtent& x) { return std::to_string(x.example); })},
       {"CHECKS", checks.text()},
       {"VERDICT", op.first().graph.custom_operations().empty()
                       ? "passed"
                       : "ran; the results of a custom operation are not checked"}});
  files["CMakeLists.txt"] = from_template(op, "direct/CMakeLists.txt");
  files["README.md"] = from_template(op, "direct/README.md", {{"USAGE", usage}});
  add_carried_files(files, "tilefold/", op.chip);
  return files;
}

SourceFiles served_project(const Operator& op) {
  TextWriter numbers;
  for (size_t i = 0; i < op.attributes.size(); ++i) {
    const auto& [name, value] = op.attributes[i];
    if (!name.empty())
      numbers.line("args.{}Attr = static_cast<{}>(request.numbers[{}]);", name, c_type(value.dtype), i);
  }
  SourceFiles files = launchable_files(op);
  files["request.cpp"] =
      from_template(op, "direct/request.cpp", {{"DTYPES", input_dtypes(op.first())}, {"NUMBERS", numbers.text()}});
  add_carried_files(files, "tilefold/", op.chip);
  return files;
}

}  // namespace tilefold::ascend

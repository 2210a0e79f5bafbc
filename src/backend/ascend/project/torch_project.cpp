#include <fmt/format.h>

#include <algorithm>

#include "backend/ascend/project/projects.h"
#include "backend/source/c_printer.h"
#include "scalar/promotion.h"
#include "support/fail.h"

namespace tilefold::ascend {
namespace {

/// The name is also that of a Python function, and with "_npu" that of the package.
constexpr std::string_view kPythonNames =
    " False None True and as assert async await break class continue def del elif else except finally for from "
    "global if import importlib in is kernel_operator lambda nonlocal not or pass raise return torch try while with "
    "yield ";

std::string number_text(int64_t number) { return std::to_string(number); }

/// A parameter that is no array.
struct TorchParameter {
  std::string type;  ///< In PyTorch's schema.
  std::string name;
  std::string value;  ///< Its default, as both Python and the schema write it.
  std::string cpp_type;
  std::string statement;  ///< Passes it on to the operator's host code.
};

TorchParameter parameter_of(const Operator::Attribute& attribute) {
  const auto& [name, value] = attribute;
  const std::string statement = fmt::format("args.{0}Attr = static_cast<{1}>({0}Given);", name, c_type(value.dtype));
  if (value.dtype == DType::Bool) return {"bool", name, value.bits != 0 ? "True" : "False", "bool", statement};
  if (!is_float(value.dtype)) return {"int", name, value.cast(DType::Int64).to_string(), "int64_t", statement};
  // A schema has no way to write an infinity or a NaN, so such a number has no default.
  return {"float", name, std::isfinite(value.as_double()) ? fmt::format("{}", value.as_double()) : "", "double",
          statement};
}

std::vector<TorchParameter> parameters_of(const Operator& op) {
  std::vector<TorchParameter> settings;
  if (const Geometry& geometry = op.first().geometry; geometry.axes) {
    settings.push_back({"int[]", "axes", '[' + comma_separated(op.default_axes(), number_text) + ']', "at::IntArrayRef",
                        fmt::format("call.SetAxes(axesGiven.data(), axesGiven.size(), {}Tensor.dim(), {});",
                                    op.inputs[0].name, op.noop_with_empty_axes)});
    settings.push_back(
        {"bool", "keep_dims", geometry.keeps_dims ? "True" : "False", "bool", "call.keepDims = keep_dimsGiven;"});
  }
  for (const Operator::Attribute& attribute : op.attributes) {
    if (!attribute.name.empty()) settings.push_back(parameter_of(attribute));
  }
  return settings;
}

/// A parameter has a default only if all those after it do.
std::string schema_of(const Operator& op) {
  std::vector<std::pair<std::string, std::string>> parameters;
  parameters.reserve(op.inputs.size());
  for (const auto& [name, fill] : op.inputs)
    parameters.emplace_back((fill ? "Tensor? " : "Tensor ") + name, fill ? "None" : "");
  for (const TorchParameter& setting : parameters_of(op))
    parameters.emplace_back(setting.type + ' ' + setting.name, setting.value);
  for (auto last = parameters.rbegin(); last != parameters.rend() && !last->second.empty(); ++last)
    last->first += '=' + last->second;
  const std::string results = comma_separated(op.outputs, [](const std::string&) { return "Tensor"; });
  return fmt::format("{}({}) -> {}", op.name, comma_separated(parameters, [](const auto& each) { return each.first; }),
                     op.outputs.size() == 1 ? results : '(' + results + ')');
}

std::string binding_of(const Operator& op) {
  std::string parameters = comma_separated(op.inputs, [](const Operator::Input& x) {
    return fmt::format("const {}& {}Tensor", x.fill ? "std::optional<at::Tensor>" : "at::Tensor", x.name);
  });
  TextWriter statements;
  for (const TorchParameter& setting : parameters_of(op)) {
    parameters += fmt::format(", {} {}Given", setting.cpp_type, setting.name);
    statements.lines(setting.statement);
  }
  const std::string results = comma_separated(
      op.outputs, [&](const std::string& name) { return fmt::format("results[{}]", &name - op.outputs.data()); });
  return from_template(
      op, "torch/binding.cpp",
      {{"PARAMETERS", parameters},
       {"SETTINGS", statements.text()},
       {"TENSORS", comma_separated(op.inputs, [](const Operator::Input& x) { return x.name + "Tensor"; })},
       {"RESULTS", op.outputs.size() == 1 ? results : "std::make_tuple(" + results + ')'},
       {"SCHEMA", schema_of(op)}});
}

/// A Python expression for an output's shape, in terms of the list `args` of all arguments.
std::string shape_of(const Operator& op, size_t output) {
  const Instance& instance = op.first();
  const Extents extents = instance.buffers()[op.inputs.size() + output].extents();
  if (instance.geometry.axes) {
    const std::string& shape = instance.geometry.versions.back().shapes[op.inputs.size() + output];
    if (shape.find("Span::ALL") != std::string::npos) return "args[0].shape";
    return fmt::format("_shapes.reduced(args[0].shape, *args[{}:{}], {})", op.inputs.size(), op.inputs.size() + 2,
                       op.noop_with_empty_axes ? "True" : "False");
  }
  return '[' +
         comma_separated(extents,
                         [&](const Extent& extent) {
                           const auto [coefficient, symbols] = extent.monomial();
                           std::string product = coefficient != 1 || symbols.empty() ? std::to_string(coefficient) : "";
                           for (const Symbol& symbol : symbols) {
                             const OpenExtent& open = instance.open.extents[symbol.index];
                             product += fmt::format("{}args[{}].shape[{}]", product.empty() ? "" : " * ", open.input,
                                                    open.axis);
                           }
                           return product;
                         }) +
         ']';
}

/// The function that tells `torch.compile` the results' shapes and dtypes. It keeps symbolic sizes symbolic.
std::string shape_function(const Operator& op) {
  const auto torch_dtype = [](DType dtype) { return fmt::format("torch.{}", name_of(dtype)); };
  std::string dtypes;
  for (const Instance& instance : op.instances) {
    const auto outputs = std::span(instance.buffers()).subspan(op.inputs.size(), op.outputs.size());
    dtypes += fmt::format("{}: [{}],\n", torch_dtype(instance.dtype()),
                          comma_separated(outputs, [&](const Buffer& x) { return torch_dtype(x.spec.dtype); }));
  }
  std::string shapes;
  for (size_t i = 0; i < op.outputs.size(); ++i) shapes += shape_of(op, i) + ",\n";
  return from_template(op, "torch/shapes.py", {{"DTYPES", dtypes}, {"SHAPES", shapes}});
}

std::string gradient_functions(const Operator& op, const BackwardOperator& backward) {
  return from_template(
      op, "torch/gradient.py",
      {{"ARRAYS", std::to_string(op.inputs.size())},
       {"SAVED", std::to_string(backward.op.inputs.size() - op.inputs.size() - backward.results.size())},
       {"RESULTS", comma_separated(backward.results, number_text)},
       {"TARGETS", comma_separated(backward.targets, number_text)}});
}

}  // namespace

SourceFiles torch_project(const Operator& op, const std::optional<BackwardOperator>& backward) {
  if (kPythonNames.find(' ' + op.name + ' ') != std::string_view::npos)
    fail<ValueError>("Python or the package has its own use for the name {}; give the operator another", op.name);
  if (op.has_axes_input) throw ValueError("PyTorch passes axes as a list, so give axes='attribute' and not 'input'");
  SourceFiles files;
  std::string functions;
  for (const Operator* each : {&op, backward ? &backward->op : nullptr}) {
    if (each == nullptr) continue;
    for (auto& [path, text] : launchable_files(*each)) files["csrc/" + path] = std::move(text);
    files["csrc/" + each->name + "_binding.cpp"] = binding_of(*each);
    functions += shape_function(*each);
  }
  if (backward) functions += gradient_functions(op, *backward);
  files[op.name + "_npu/__init__.py"] = from_template(op, "torch/init.py", {{"FUNCTIONS", functions}});
  files[op.name + "_npu/_shapes.py"] = from_template(op, "torch/shape_helpers.py");
  files["pyproject.toml"] = from_template(op, "torch/pyproject.toml");
  files["setup.py"] = from_template(op, "torch/setup.py");
  files["README.md"] =
      from_template(op, "torch/README.md",
                    {{"SCHEMA", schema_of(op)},
                     {"GRADIENT", backward ? "It has a gradient, but no second one." : "It has no gradient."}});
  add_carried_files(files, "csrc/tilefold/", op.chip);
  return files;
}

}  // namespace tilefold::ascend

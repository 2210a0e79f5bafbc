#include <fmt/format.h>

#include <algorithm>

#include "backend/ascend/codegen/kernel_source.h"
#include "backend/ascend/codegen/tiling_source.h"
#include "backend/ascend/project/projects.h"
#include "backend/source/c_printer.h"
#include "scalar/promotion.h"
#include "support/fail.h"

namespace tilefold::ascend {
namespace {

/// The kernel's entry point must have exactly the operator's name, so these names from C++ cannot be used.
constexpr std::string_view kTakenNames =
    " abs acos alignas alignof and and_eq asin asm atan auto bitand bitor bool break case catch ceil char class compl "
    "concept const const_cast consteval constexpr constinit continue cos decltype default delete div do double "
    "dynamic_cast else enum erf exp explicit export extern false float floor for friend ge goto half if inline int log "
    "long main max min mutable namespace new noexcept not not_eq nullptr operator or or_eq pow private protected "
    "public "
    "register reinterpret_cast requires return round short signed sin sizeof sqrt static static_assert static_cast std "
    "struct switch tan tanh template this thread_local throw tilefold true try typedef typeid typename union unsigned "
    "using virtual void volatile while xor xor_eq ";

std::string ge_dtype(DType dtype) {
  if (dtype == DType::Float32) return "DT_FLOAT";
  return dtype == DType::BFloat16 ? "DT_BF16" : "DT_" + upper_case(name_of(dtype));
}

/// An input or output, as the operator's definition declares it to CANN.
struct Port {
  enum class Kind : uint8_t { Required, Optional, Axes, Output };

  std::string name;
  Kind kind;
  std::vector<DType> dtypes;  ///< One for each combination of dtypes that the operator supports.
};

struct Setting {
  std::string name;
  std::string_view kind;  ///< CANN's name for its type.
  std::string value;
  std::string variable;
};

class Registrar {
 public:
  explicit Registrar(const Operator& op) : op_(op), geometry_(op.first().geometry) {
    const auto add_inputs = [&](Port::Kind kind) {
      for (size_t i = 0; i < op.inputs.size(); ++i) {
        if (op.inputs[i].fill.has_value() == (kind == Port::Kind::Optional)) add_port(op.inputs[i].name, kind, i);
      }
    };
    // An input's index shifts when an optional one before it is left out, so those come last.
    add_inputs(Port::Kind::Required);
    if (op.has_axes_input) add_port("axes", Port::Kind::Axes, 0);
    add_inputs(Port::Kind::Optional);
    for (size_t i = 0; i < op.outputs.size(); ++i) add_port(op.outputs[i], Port::Kind::Output, op.inputs.size() + i);
    if (geometry_.axes) {
      const std::string axes =
          '{' + comma_separated(op.default_axes(), [](int64_t axis) { return std::to_string(axis); }) + '}';
      if (!op.has_axes_input) settings_.push_back({"axes", "ListInt", axes, ""});
      settings_.push_back({"keep_dims", "Bool", fmt::to_string(geometry_.keeps_dims), "call.keepDims"});
      settings_.push_back(
          {"noop_with_empty_axes", "Bool", fmt::to_string(op.noop_with_empty_axes), "noopWithEmptyAxes"});
    }
    for (const auto& [name, value] : op.attributes) {
      if (!name.empty()) add_number(name, value);
    }
  }

  SourceFiles files() const {
    const std::string& name = op_.name;
    const std::string axes = op_.has_axes_input ? fmt::format("InputsDataDependency({{{}}})", index_of("axes")) : "";
    const std::string folder = op_.is_mixed() ? "operator/mixed_" : "operator/";
    // A mixed kernel always has the code for Group.
    const std::string key =
        op_.is_mixed() ? "uint64_t{plan.isGroup && !plan.isMixed}, uint64_t{plan.isEmptyTensor}, uint64_t{plan.isMixed}"
                       : "uint64_t{plan.isGroup}, uint64_t{plan.isEmptyTensor}";
    const std::string arch(op_.chip.folder);
    const std::string kernels = "op_kernel/" + arch + '/';
    const std::string entry = op_.chip.has_registers ? name + "_apt" : name;
    SourceFiles files;
    TextWriter configs;
    std::string folders;
    for (const std::string& soc : op_.socs()) {
      configs.line("this->AICore().AddConfig(\"{}\", config);", soc);
      folders += (folders.empty() ? "" : " ") + arch;
      files[fmt::format("op_host/config/{}/{}_simplified_key.ini", soc, name)] =
          fmt::format("[{}]\ndefault=0\n", camel_case(name));
    }
    files["CMakeLists.txt"] =
        from_template(op_, "operator/CMakeLists.txt", {{"SOCS", std::string(op_.chip.socs)}, {"FOLDERS", folders}});
    files["README.md"] = from_template(op_, "operator/README.md", {{"ENTRY", entry}});
    files["op_graph/CMakeLists.txt"] = "add_graph_plugin_sources()\n";
    files["op_graph/" + name + "_proto.h"] = from_template(op_, "operator/proto.h", {{"PARAMETERS", prototype()}});
    files["op_host/" + name + "_def.cpp"] = from_template(op_, "operator/def.cpp",
                                                          {{"COLUMNS", std::to_string(ports_[0].dtypes.size())},
                                                           {"PARAMETERS", definition()},
                                                           {"ENTRY", entry},
                                                           {"CONFIGS", configs.text()}});
    files["op_host/" + name + "_arguments.h"] = from_template(op_, "operator/arguments.h", {{"READS", reads()}});
    files["op_host/" + name + "_tiling.h"] = tiling_source(op_, "../" + kernels);
    files["op_host/" + name + "_infershape.cpp"] = shape_inference(axes.empty() ? "" : '.' + axes);
    files[fmt::format("op_host/{0}/{1}_tiling_{0}.cpp", arch, name)] =
        from_template(op_, "operator/tiling.cpp",
                      {{"DEPENDENCY", axes.empty() ? "" : ".Tiling" + axes},
                       {"KEY", key},
                       {"LIMITS", op_.chip.has_registers ? "LimitsOf" : "MemBaseLimitsOf"},
                       {"VECTOR", op_.chip.has_registers ? ", Ops::Base::GetVRegSize(context)" : ""}});
    files[kernels + name + "_tiling_data.h"] = tiling_data_source(op_);
    files[kernels + name + "_tiling_key.h"] = from_template(op_, folder + "tiling_key.h");
    files[kernels + name + "_kernel.h"] = kernel_source(op_);
    files.merge(bodies_of(op_).files(kernels));
    files["op_kernel/" + entry + ".cpp"] = from_template(
        op_, folder + "apt.cpp",
        {{"PARAMS", comma_separated(ports_, [](const Port& port) { return "GM_ADDR " + port.name + "Gm"; })},
         {"TENSORS", comma_separated(op_.array_names(), [](const std::string& array) { return array + "Gm"; })},
         {"DTYPE", "DTYPE_" + upper_case(op_.inputs[0].name)}});
    add_carried_files(files, kernels + "tilefold/", op_.chip);
    return files;
  }

 private:
  void add_port(const std::string& name, Port::Kind kind, size_t buffer) {
    Port& port = ports_.emplace_back(Port{name, kind, {}});
    for (const Instance& instance : op_.instances) {
      const DType own = instance.buffers()[buffer].spec.dtype;
      port.dtypes.push_back(kind == Port::Kind::Axes ? DType::Int32 : own);
      if (op_.has_axes_input) port.dtypes.push_back(kind == Port::Kind::Axes ? DType::Int64 : own);
    }
  }

  void add_number(const std::string& name, Number value) {
    const std::string variable = fmt::format("args.{}Attr", name);
    if (is_float(value.dtype))
      return settings_.push_back({name, "Float", c_literal(value.cast(DType::Float32)), variable});
    if (value.dtype == DType::Bool) return settings_.push_back({name, "Bool", c_literal(value), variable});
    settings_.push_back({name, "Int", value.cast(DType::Int64).to_string(), variable});
  }

  int64_t index_of(const std::string& name) const {
    return std::ranges::find(ports_, name, &Port::name) - ports_.begin();
  }

  std::string definition() const {
    TextWriter out;
    for (const auto& [name, kind, dtypes] : ports_) {
      out.line("this->{}(\"{}\").ParamType({}){}", kind == Port::Kind::Output ? "Output" : "Input", name,
               kind == Port::Kind::Optional ? "OPTIONAL" : "REQUIRED",
               kind == Port::Kind::Axes ? ".ValueDepend(OPTIONAL)" : "");
      out.line("    .DataType({{{}}})", comma_separated(dtypes, [](DType dtype) { return "ge::" + ge_dtype(dtype); }));
      out.lines("    .Format(formats).UnknownShapeFormat(formats);");
    }
    for (const auto& [name, kind, value, variable] : settings_)
      out.line("this->Attr(\"{}\").AttrType(OPTIONAL).{}({}{});", name, kind,
               kind == "ListInt" ? "std::vector<int64_t>" : "", value);
    return out.text();
  }

  std::string prototype() const {
    TextWriter out;
    for (auto [name, kind, dtypes] : ports_) {
      std::ranges::sort(dtypes);
      dtypes.erase(std::ranges::unique(dtypes).begin(), dtypes.end());
      const std::string_view input = kind == Port::Kind::Optional ? "OPTIONAL_INPUT" : "INPUT";
      out.line(".{}({}, TensorType({{{}}}))", kind == Port::Kind::Output ? "OUTPUT" : input, name,
               comma_separated(dtypes, ge_dtype));
    }
    for (const auto& [name, kind, value, variable] : settings_) out.line(".ATTR({}, {}, {})", name, kind, value);
    return out.text();
  }

  std::string reads() const {
    TextWriter out;
    for (size_t i = 0; i < op_.inputs.size(); ++i) {
      out.line("kit::ReadInput(context, {}, /*isOptional=*/{}, call, args.inputs[{}]);", index_of(op_.inputs[i].name),
               op_.inputs[i].fill.has_value(), i);
    }
    if (geometry_.axes)
      out.line("call.keepDims = {};\nbool noopWithEmptyAxes = {};", geometry_.keeps_dims, op_.noop_with_empty_axes);
    for (size_t i = 0; i < settings_.size(); ++i) {
      const auto& [name, kind, value, variable] = settings_[i];
      const std::string_view integer = kind == "Int" ? "int64_t" : "bool";
      if (!variable.empty())
        out.line("kit::ReadAttribute<{}>(context, {}, \"{}\", {});", kind == "Float" ? "float" : integer, i, name,
                 variable);
    }
    constexpr std::string_view kRest = "call, args.inputs[0], noopWithEmptyAxes";
    if (geometry_.axes && !op_.has_axes_input)
      out.line("kit::ReadAxesAttribute(context, 0, {}, {});", settings_[0].value, kRest);
    out.line("return {};",
             op_.has_axes_input ? fmt::format("kit::ReadAxesInput(context, {}, {})", index_of("axes"), kRest) : "true");
    return out.text();
  }

  std::string shape_inference(const std::string& dependency) const {
    TextWriter dtypes;
    for (const Instance& instance : op_.instances) {
      dtypes.block("if (dtype == ge::" + ge_dtype(instance.dtype()) + ')', [&] {
        for (size_t i = 0; i < op_.outputs.size(); ++i)
          dtypes.line("context->SetOutputDataType({}, ge::{});", i,
                      ge_dtype(instance.buffers()[op_.inputs.size() + i].spec.dtype));
        dtypes.lines("return ge::GRAPH_SUCCESS;");
      });
    }
    std::vector<std::string> required;
    for (const auto& [name, fill] : op_.inputs) {
      if (!fill) required.push_back(std::to_string(index_of(name)));
    }
    return from_template(
        op_, "operator/infershape.cpp",
        {{"REQUIRED", comma_separated(required, std::identity())},
         {"DTYPES", dtypes.text()},
         {"FIRST", op_.inputs[0].name},
         {"EXPECTED", comma_separated(op_.instances, [](const Instance& x) { return name_of(x.dtype()); })},
         {"DEPENDENCY", dependency}});
  }

  const Operator& op_;
  const Geometry& geometry_;
  std::vector<Port> ports_;
  std::vector<Setting> settings_;
};

}  // namespace

SourceFiles registered_project(const Operator& op) {
  if (kTakenNames.find(' ' + op.name + ' ') != std::string_view::npos)
    fail<ValueError>("C++ has its own use for the name {}; give the operator another", op.name);
  return Registrar(op).files();
}

}  // namespace tilefold::ascend

#include "backend/ascend/codegen/operator.h"

#include <algorithm>
#include <filesystem>

#include "backend/ascend/sim/device.h"
#include "backend/ascend/support.h"
#include "backend/source/emitting.h"
#include "support/embedded.h"
#include "support/fail.h"

namespace tilefold::ascend {
namespace {

OpenProgram checked_program(const Graph& graph, const Binding& example, const Platform& platform,
                            std::optional<int64_t> block_length) {
  check_has_registers(platform);
  if (example.inputs().empty()) kAscendSupport.refuse({Feature::NoArrays}, platform.name);
  const Binding binding = dense_binding(graph, example);

  const bool takes_float64 = std::ranges::count(example.inputs(), DType::Float64, &Spec::dtype) > 0;
  const auto refuse = [&](const VectorProgram& program) {
    for (const VectorStage& stage : program.stages) {
      if (!stage.refusal) continue;
      Refusal refusal = *stage.refusal;
      if (refusal.feature == Feature::Float64 && !takes_float64) {
        refusal.detail = fmt::format(
            ", which {} needs. NumPy's rules give it to a quotient, mean or root of integers, and to float32 with "
            "int32, int64 or an array of Python floats; use astype(float32) there",
            stage.name);
      }
      kAscendSupport.refuse(refusal, platform.name);
    }
  };
  refuse(vector_program(graph, binding, platform, {}));
  if (takes_float64) kAscendSupport.refuse({Feature::Float64}, platform.name);
  OpenProgram open = open_program(graph, binding, platform, fit_program(graph, binding, platform, block_length).limits);
  refuse(open.program);
  return open;
}

}  // namespace

Instance::Instance(const Graph& traced, const Binding& example, const Platform& platform,
                   std::optional<int64_t> block_length)
    : graph(traced.with_checks_as_outputs()),
      open(checked_program(graph, example, platform, block_length)),
      geometry(fixed_axes_geometry(graph, open)) {}

std::vector<std::string> Operator::array_names() const {
  std::vector<std::string> names;
  names.reserve(inputs.size() + outputs.size());
  for (const Input& input : inputs) names.push_back(input.name);
  names.insert(names.end(), outputs.begin(), outputs.end());
  return names;
}

std::string from_template(const Operator& op, std::string_view file, std::map<std::string_view, std::string> values) {
  values.insert({{"name", op.name}, {"Name", camel_case(op.name)}});
  const std::string text = filled(embedded_files().at(fmt::format("device/ascend/templates/{}.in", file)), values);
  return file.ends_with(".md") || file.ends_with(".txt") ? text : wrapped(text);
}

SourceFiles carried_files(const std::string& folder, std::initializer_list<std::string_view> extras) {
  SourceFiles files;
  for (const auto& [path, contents] : embedded_files()) {
    const bool is_common =
        path.starts_with("device/ascend/kit/") || path.starts_with("src/") || path == "device/scalars.h";
    if (!is_common && std::ranges::count(extras, path) == 0) continue;
    // The project has all these headers in one folder, so their includes lose their paths.
    std::string text(contents);
    for (const std::string_view prefix :
         {"#include \"solver/", "#include \"backend/plan/", "#include \"backend/ascend/plan/"}) {
      for (size_t at = text.find(prefix); path.starts_with("src/") && at != std::string::npos; at = text.find(prefix))
        text.replace(at, prefix.size(), "#include \"");
    }
    files[folder + std::filesystem::path(path).filename().string()] = std::move(text);
  }
  return files;
}

}  // namespace tilefold::ascend

#include "backend/ascend/codegen/operator.h"

#include <algorithm>
#include <filesystem>

#include "backend/ascend/sim/device.h"
#include "backend/ascend/support.h"
#include "support/embedded.h"
#include "support/fail.h"
#include "transforms/scaled_statistics.h"

namespace tilefold::ascend {
namespace {

OpenProgram checked_program(const Graph& graph, const Binding& example, const Platform& platform,
                            std::optional<int64_t> block_length) {
  check_has_registers(platform);
  if (example.inputs().empty()) kAscendSupport.refuse({Feature::NoArrays}, platform.name);
  Binding binding(example.inputs(), example.scalars());
  binding.extend(graph);

  const bool takes_float64 = std::ranges::count(example.inputs(), DType::Float64, &Spec::dtype) > 0;
  const auto refuse = [&](const VectorProgram& program) {
    for (const VectorStage& stage : program.plain().stages) {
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
    : graph(with_scaled_statistics(traced).with_checks_as_outputs()),
      open(checked_program(graph, example, platform, block_length)),
      geometry(fixed_axes_geometry(graph, open)) {}

bool Operator::is_mixed() const {
  return std::ranges::any_of(instances, [](const Instance& instance) { return instance.open.program.is_mixed(); });
}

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

void add_carried_files(SourceFiles& project, const std::string& folder) {
  std::map<std::string, std::string_view> by_name;
  for (const auto& [path, contents] : embedded_files()) {
    const std::filesystem::path place(path);
    const std::filesystem::path parent = place.parent_path();
    if (path.starts_with("src/") || parent == "device" || parent == "device/ascend" || parent == "device/ascend/kit")
      by_name[place.filename()] = contents;
  }
  // The project has all these headers in one folder, so their includes of each other lose their paths.
  const std::function<std::string(std::string_view, bool)> follow = [&](std::string_view source, bool is_carried) {
    constexpr std::string_view kInclude = "#include \"";
    std::string text(source);
    for (size_t at = text.find(kInclude); at != std::string::npos; at = text.find(kInclude, at)) {
      at += kInclude.size();
      const std::filesystem::path path = text.substr(at, text.find('"', at) - at);
      const auto header = by_name.find(path.filename());
      if (header == by_name.end() || !(is_carried || path.parent_path().filename() == "tilefold")) continue;
      if (is_carried) text.replace(at, path.string().size(), header->first);
      if (project.try_emplace(folder + header->first).second)
        project[folder + header->first] = follow(header->second, true);
    }
    return text;
  };
  for (const auto& [path, source] : SourceFiles(project)) follow(source, false);
}

}  // namespace tilefold::ascend

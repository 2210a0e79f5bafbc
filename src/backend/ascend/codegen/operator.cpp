#include "backend/ascend/codegen/operator.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <sstream>

#include "backend/ascend/sim/device.h"
#include "backend/ascend/support.h"
#include "graph/custom_definition.h"
#include "support/embedded.h"
#include "support/fail.h"

namespace tilefold::ascend {
namespace {

/// A body that was written for the 950 alone cannot build without registers.
void check_suits(const CustomArgs& custom, const Platform& platform) {
  if (platform.has_registers || custom.ascend.find("Spare") != std::string::npos) return;
  fail<TypeError>(
      "{} has no body for {}, which has no vector registers; under #ifdef TILEFOLD_MEMBASE, give it one whose last "
      "parameter is a kit::Spare",
      custom.name, platform.name);
}

OpenProgram checked_program(const Graph& graph, const Binding& example, const Platform& platform,
                            std::optional<int64_t> block_length) {
  check_is_ascend(platform);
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
  for (const CustomDefinition* custom : graph.custom_operations()) check_suits(custom->args, platform);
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

bool Operator::is_mixed() const {
  return std::ranges::any_of(instances, [](const Instance& instance) { return instance.open.program.is_mixed(); });
}

Dims Operator::default_axes() const {
  const int64_t rank = first().buffers()[0].spec.rank();
  Dims list = list_of(first().geometry.axes.value_or(AxisSet()));
  if (list.size() == rank && rank > 1 && !noop_with_empty_axes) return {};
  const bool is_trailing = !list.empty() && list[0] == rank - list.size();
  for (int64_t i = 0; is_trailing && i < list.size(); ++i) list[i] -= rank;
  return list;
}

std::vector<std::string> Operator::socs() const {
  std::istringstream names{std::string(chip.socs)};
  return {std::istream_iterator<std::string>(names), {}};
}

std::vector<std::string> Operator::array_names() const {
  std::vector<std::string> names;
  names.reserve(inputs.size() + outputs.size());
  for (const Input& input : inputs) names.push_back(input.name);
  names.insert(names.end(), outputs.begin(), outputs.end());
  return names;
}

std::string from_template(const Operator& op, std::string_view file, std::map<std::string_view, std::string> values) {
  values.insert({{"name", op.name},
                 {"Name", camel_case(op.name)},
                 {"ARCHITECTURE", fmt::format("dav-{}", op.chip.architecture)},
                 {"SOC", op.socs()[0]},
                 {"FOLDER", std::string(op.chip.folder)}});
  const std::string text = filled(embedded_files().at(fmt::format("device/ascend/templates/{}.in", file)), values);
  return file.ends_with(".h") || file.ends_with(".cpp") || file.ends_with(".asc") ? wrapped(text) : text;
}

void add_carried_files(SourceFiles& project, const std::string& folder, const Chip& chip) {
  const std::filesystem::path kit = "device/ascend/kit";
  std::map<std::string, std::string_view> by_name;
  for (const auto& [path, contents] : embedded_files()) {
    const std::filesystem::path place(path);
    const std::filesystem::path parent = place.parent_path();
    const bool is_kit = parent == kit || parent == kit / chip.style;
    if (is_kit || path.starts_with("src/") || parent == "device" || parent == "device/ascend")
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

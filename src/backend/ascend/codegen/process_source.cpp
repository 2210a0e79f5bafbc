#include "backend/ascend/codegen/process_source.h"

#include "backend/ascend/codegen/device_types.h"
#include "backend/ascend/codegen/tiling_source.h"

namespace tilefold::ascend {
namespace {

/// The steps of one version, for each kind of core.
struct Steps {
  void both(std::string_view line) {
    cube.lines(line);
    vector.lines(line);
  }

  TextWriter cube;
  TextWriter vector;
};

void meet_all(Steps& steps) {
  steps.both("kit::MeetAll();");
  steps.vector.lines("pipe.Reset();");
}

Steps triangular_steps(const VectorStage& scan, const std::string& name, const ProcessNames& names) {
  const std::string_view type = device_type(scan.operands[0].place.dtype);
  const std::string result = names.array(scan.operands[1].buffer);
  Steps steps;
  steps.vector.line("kit::WriteTriangle<{}, {}>(gm.workspace, tiling.products[0].depth, tiling.stages[0], pipe);", name,
                    type);
  meet_all(steps);
  steps.cube.line("kit::RunProduct<{0}, {0}>({1}, gm.workspace, {2}, tiling.products[0]);", type,
                  names.array(scan.operands[0].buffer), result);
  steps.vector.line("kit::RescanNonFinite<{}, {}>(gm, {}, tiling.stages[0], pipe, kit::Halves(tiling.products[0]));",
                    name, type, result);
  return steps;
}

Steps steps_of(const Version& version, const std::vector<std::string>& structs, const ProcessNames& names) {
  if (version.kind == Version::Kind::Triangular) return triangular_steps(version.stages[0], structs[0], names);
  Steps steps;
  size_t products = 0;
  for (size_t i = 0; i < version.stages.size(); ++i) {
    const VectorStage& stage = version.stages[i];
    const std::vector<VectorOperand>& x = stage.operands;
    if (stage.is<ProductLoop>()) {
      if (i > 0) meet_all(steps);
      steps.cube.line("kit::RunProduct<{}, {}>({}, {}, {}, tiling.products[{}]);", device_type(x[0].place.dtype),
                      device_type(x[2].place.dtype), names.array(x[0].buffer), names.array(x[1].buffer),
                      names.array(x[2].buffer), products++);
      continue;
    }
    std::string deal;
    if (i > 0 && version.stages[i - 1].is<ProductLoop>()) {
      steps.both(fmt::format("kit::MeetUnlessFed(tiling.products[{}]);", products - 1));
      if (stage.fed_operand) deal = fmt::format(", kit::Halves(tiling.products[{}])", products - 1);
    } else if (i > 0) {
      steps.vector.lines("kit::NextStage(pipe);");
    }
    const std::string_view group = version.is_mixed() ? ", /*isGroup=*/true" : ", isGroup";
    steps.vector.line("kit::Run{}<{}{}>(gm, tiling.stages[{}], pipe{});", stage.loop_name(), structs[i],
                      stage.is<FoldLoop>() || stage.is<ScanLoop>() ? group : "", i - products, deal);
  }
  return steps;
}

/// A function with no body has no names for its parameters.
void write_function(TextWriter& out, std::string_view name, std::string_view data, bool has_pipe,
                    const std::string& body) {
  const auto named = [&](std::string_view parameter) { return body.empty() ? "" : fmt::format(" {}", parameter); };
  const std::string heading =
      fmt::format("static __aicore__ inline void {}(const Tensors&{}, const {}&{}{}{})", name, named("gm"), data,
                  named("tiling"), has_pipe ? ", AscendC::TPipe&" : "", has_pipe ? named("pipe") : "");
  if (body.empty()) return out.line("{} {{}}", heading);
  out.block(heading, [&] {
    out.lines("const int64_t saturation = kit::StopSaturation();");
    out.lines(body);
    out.lines("kit::RestoreSaturation(saturation);");
  });
}

}  // namespace

std::string ProcessNames::array(int64_t buffer) const {
  return buffer < std::ssize(arrays) ? fmt::format("gm.{}Gm", arrays[buffer]) : "gm.workspace";
}

void write_processes(TextWriter& out, const VectorProgram& program, const ProcessNames& names, bool is_mixed) {
  TextWriter alone;
  Steps mixed;
  for (size_t i = 0; const Version& version : program.versions) {
    const Steps steps = steps_of(version, names.stages[i++], names);
    const auto add = [&](TextWriter& function, const TextWriter& lines) {
      if (program.versions.size() == 1) return function.lines(lines.text());
      function.block(fmt::format("if (tiling.version == {})", kit_version(version.kind)),
                     [&] { function.lines(lines.text()); });
    };
    add(version.is_mixed() ? mixed.vector : alone, steps.vector);
    if (version.is_mixed()) add(mixed.cube, steps.cube);
  }
  out.lines("template <bool isGroup>");
  write_function(out, "Process", "TilingData", true, alone.text());
  const std::vector<VectorStage>& stages = program.plain().stages;
  const bool is_one_fold = stages.size() == 1 && stages[0].is<FoldLoop>();
  write_function(
      out, "ProcessEmpty", "EmptyTilingData", true,
      is_one_fold ? fmt::format("kit::RunEmpty<{}, StageData>(gm, tiling, pipe);", names.stages.back()[0]) : "");
  if (!is_mixed) return;
  write_function(out, "ProcessCube", "TilingData", false, mixed.cube.text());
  write_function(out, "ProcessSubBlock", "TilingData", true, mixed.vector.text());
}

}  // namespace tilefold::ascend

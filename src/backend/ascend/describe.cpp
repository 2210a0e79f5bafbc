#include "backend/ascend/describe.h"

#include "backend/plan/custom_report.h"
#include "support/arithmetic.h"
#include "support/sequence.h"

namespace tilefold::ascend {
namespace {

constexpr ReasonTexts kAscendReasons = {
    .unsplit_scan = "this scan cannot be shared among cores, or is too short to gain by that",
    .unshared_body = "the platform's blocks have one sub-block each"};

SweepPlan with_calls(SweepPlan plan, const VectorCalls& calls, int64_t planes) {
  plan.peak_buffers = planes;
  for (const VectorCall& call : calls) {
    std::vector<std::string> names;
    for (const Instruction& instruction : call.body.instructions) {
      if (!instruction.operands().empty()) names.emplace_back(info_of(instruction.op).name);
    }
    if (!names.empty()) plan.chains.push_back(std::move(names));
  }
  return plan;
}

StageReport report_of(const Stage& stage, const VectorStage& device, const VectorTiling& tiled) {
  StageReport report{tiled.layout, {}, tiled.tiling};
  for (const Axis& axis : tiled.layout.axes) report.axis_stride.push_back(axis.stride_bytes[0]);
  const StageNeeds needs = device.needs();
  const int64_t element_planes = ceil_div(needs.elements.total(1), kWordBytes);
  const int64_t output_planes = ceil_div(needs.outputs.total(1), kWordBytes);
  report.sweeps.push_back(with_calls(outline_of(stage, stage.main_sweep()), device.before, element_planes));
  if (stage.is_map()) return report;
  if (device.is<ResidentLoop>()) {
    report.sweeps[0].name = device.name;
    return report;
  }
  report.sweeps.push_back(
      with_calls(outline_of(stage, stage.outputs), device.after, stage.has_scan() ? element_planes : output_planes));
  return report;
}

/// A custom operation and its neighbouring maps run as one Ascend stage. This reports each of those stages of the
/// kernel, starting at `first`.
std::vector<StageReport> reports_of_run(const Kernel& kernel, size_t first, const VectorStage& device,
                                        const VectorTiling& tiled) {
  const auto members = std::span(kernel.stages).subspan(first, device.as<CustomLoop>()->stage_count);
  const Stage& custom = **std::ranges::find_if_not(members, &Stage::is_map);
  const TilingData& data = tiled.plan.data;
  Dims tile = custom.shape;
  for (int64_t axis = 0; axis <= data.a_split_axis; ++axis) {
    if (!device.reduced[axis]) tile[axis] = axis == data.a_split_axis ? data.a_chunk_length : 1;
  }
  StageReport shared = report_of_body(custom, tile, std::max<int64_t>(data.used_cores, 1));
  shared.tiling.local = tiled.tiling.local;
  std::vector<StageReport> reports;
  for (const auto& stage : members) reports.emplace_back(shared).sweeps = {outline_of(*stage, stage->main_sweep())};
  return reports;
}

/// What a custom operation and its neighbours pass to each other never leaves local memory.
void discount_kept_buffers(const Kernel& kernel, const std::set<int64_t>& kept, KernelPlan& plan) {
  for (const auto& stage : kernel.stages) {
    for (int64_t i = 0; i < std::ssize(stage->operands); ++i) {
      if (!kept.contains(stage->operands[i].buffer)) continue;
      const bool is_output = stage->operands[i].is_output;
      (is_output ? plan.bytes_written : plan.bytes_read) -= stage->bytes_of_operand(i);
      if (is_output) plan.workspace_bytes -= stage->bytes_of_operand(i);
    }
  }
}

}  // namespace

std::vector<KernelPlan> describe_program(const FittedProgram& fitted, const Platform& platform) {
  const auto& [limits, program, tilings] = fitted;
  if (program.resident && tilings.resident) {
    const Kernel& kernel = program.keeping.kernels[0];
    const Stage& leading = **std::ranges::find_if(kernel.stages, &Stage::has_folds);
    const StageReport report = report_of(leading, *program.resident, *tilings.resident);
    return {KernelSummarizer(program.keeping, platform, kAscendReasons).summarize(kernel, {report}, true)};
  }
  const KernelSummarizer summarizer(program.streaming, platform, kAscendReasons);
  std::vector<KernelPlan> plans;
  size_t next = 0;
  for (const Kernel& kernel : program.streaming.kernels) {
    std::vector<StageReport> reports;
    std::set<int64_t> kept;
    int64_t sharers = 1;
    const size_t first = next;
    for (; reports.size() < kernel.stages.size(); ++next) {
      const VectorStage& stage = program.stages[next];
      if (!stage.is<CustomLoop>()) {
        reports.push_back(report_of(*kernel.stages[reports.size()], stage, tilings.stages[next]));
        continue;
      }
      reports = concat(reports, reports_of_run(kernel, reports.size(), stage, tilings.stages[next]));
      kept.insert(stage.as<CustomLoop>()->kept.begin(), stage.as<CustomLoop>()->kept.end());
      sharers = std::clamp<int64_t>(tilings.stages[next].plan.data.used_cores, 1, platform.sub_blocks);
    }
    const bool is_resident = next == first + 1 && kernel.stages.size() > 1;
    KernelPlan& plan = plans.emplace_back(summarizer.summarize(kernel, reports, is_resident));
    if (!is_resident) discount_kept_buffers(kernel, kept, plan);
    summarizer.describe_sharing(kernel, sharers, plan);
  }
  return plans;
}

}  // namespace tilefold::ascend

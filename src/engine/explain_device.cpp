#include "engine/explain_device.h"

#include "engine/kernel_plans.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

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

StageReport report_of(const Stage& stage, const DeviceStage& device, const DeviceTiling& tiled) {
  StageReport report{tiled.layout, {}, tiled.tiling};
  for (const Axis& axis : tiled.layout.axes) report.axis_stride.push_back(axis.stride_bytes[0]);
  const StageNeeds needs = device.needs();
  const int64_t element_planes = needs.elements.copied + needs.elements.computed;
  const int64_t output_planes = needs.outputs.copied + needs.outputs.computed;
  if (!stage.is_map())
    report.sweeps.push_back(with_calls(outline_of(stage, stage.elements), device.before, element_planes));
  if (device.form == DeviceStage::Form::Resident) {
    report.sweeps[0].name = device.name;
    return report;
  }
  report.sweeps.push_back(
      with_calls(outline_of(stage, stage.outputs), device.after, stage.is_scan() ? element_planes : output_planes));
  return report;
}

}  // namespace

std::vector<KernelPlan> explain_on_device(const FittedProgram& fitted, const Platform& platform) {
  const auto& [limits, program, tilings] = fitted;
  if (program.resident && tilings.resident) {
    const Kernel& kernel = program.keeping.kernels[0];
    const Stage& leading = **std::ranges::find_if(kernel.stages, &Stage::is_fold);
    return {
        summarize(program.keeping, kernel, {report_of(leading, *program.resident, *tilings.resident)}, platform, true)};
  }
  std::vector<KernelPlan> plans;
  size_t next = 0;
  for (const Kernel& kernel : program.streaming.kernels) {
    std::vector<StageReport> reports;
    for (const auto& stage : kernel.stages) {
      reports.push_back(report_of(*stage, program.stages[next], tilings.stages[next]));
      ++next;
    }
    plans.push_back(summarize(program.streaming, kernel, reports, platform, false));
  }
  return plans;
}

}  // namespace tilefold

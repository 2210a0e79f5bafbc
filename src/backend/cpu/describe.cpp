#include <fmt/format.h>

#include "backend/cpu/plan/form_name.h"
#include "backend/cpu/plan/paired_maps.h"
#include "backend/cpu/program_plan.h"
#include "backend/plan/custom_report.h"
#include "backend/plan/kernel_plans.h"
#include "backend/plan/vector_functions.h"
#include "runtime/caller.h"

namespace tilefold::cpu {
namespace {

constexpr ReasonTexts kCpuReasons = {.split_scan = "they take the blocks in turn and hand the carry on"};

SweepPlan describe_sweep(const Stage& stage, const Sweep& sweep, const Platform& platform) {
  SweepPlan plan = outline_of(stage, sweep);
  const VectorFunctions functions = partition(sweep, platform, kUnlimitedBuffers);
  plan.peak_buffers = functions.peak_buffers;
  for (const std::vector<int>& chain : functions.chains) {
    std::vector<std::string>& names = plan.chains.emplace_back();
    for (const int at : chain) names.emplace_back(info_of(sweep.body.instructions[at].op).name);
  }
  return plan;
}

/// Takes a stage's tiling within one tile of its resident kernel, and counts its A chunks over the whole problem.
Tiling for_whole_problem(Tiling tiling, const Problem& whole, const KernelTiling& outer) {
  const Layout part = restricted(whole, outer.tile, outer.tile).layout;
  const std::vector<int64_t> extents = extents_of(whole.layout);
  TilingData& data = tiling.data;
  // Report the innermost cut, which is either the stage's own or the kernel's.
  Cut a{whole.layout.innermost_a(), 0};
  while (a.axis > data.a_split_axis && part.axes[a.axis].extent == extents[a.axis]) a.axis -= 2;
  a.factor = a.axis == data.a_split_axis ? data.a_chunk_length : part.axes[a.axis].extent;

  const TilingData counts = TileSpace(extents.data(), static_cast<int>(extents.size())).describe(a, {1, 1});
  data.a_total = counts.a_total;
  data.a_split_axis = a.axis;
  data.a_chunk_length = a.factor;
  data.a_inner_size = counts.a_inner_size;
  data.a_chunks_per_axis = counts.a_chunks_per_axis;
  data.a_chunk_count = counts.a_chunk_count;
  deal_to_cores(data, outer.cores);
  return tiling;
}

StageReport report_of_stage(const Stage& stage, const Problem& problem, Tiling tiling, const Platform& platform) {
  StageReport report{problem.layout, axis_strides_of(problem.layout, stage.operands[0].dtype), std::move(tiling)};
  if (!report.tiling.key.is_empty_tensor && !stage.is_map()) report.order = problem.order_text();
  if (!stage.is_map()) report.sweeps.push_back(describe_sweep(stage, stage.elements, platform));
  report.sweeps.push_back(describe_sweep(stage, stage.outputs, platform));
  return report;
}

/// The intermediates of a pipeline never reach main memory.
void describe_pipelined(const RowPipeline& pipeline, const Kernel& kernel, KernelPlan& plan) {
  plan.form = "pipelined";
  plan.reasons = {fmt::format("{} kernels take turns a row at a time, so the rows between them stay in cache",
                              pipeline.kernel_count)};
  plan.local_bytes = pipeline.kept_bytes();
  plan.local_uses = {{"rows of intermediates", plan.local_bytes}};
  plan.bytes_read = plan.bytes_written = plan.workspace_bytes = 0;
  std::map<int64_t, int64_t> read;
  for (const auto& stage : kernel.stages) {
    for (int64_t i = 0; i < std::ssize(stage->operands); ++i) {
      const Operand& operand = stage->operands[i];
      if (pipeline.is_intermediate(operand.buffer)) continue;
      if (operand.is_output) plan.bytes_written += stage->bytes_of_operand(i);
      if (!operand.is_output) read[operand.buffer] = std::max(read[operand.buffer], stage->bytes_of_operand(i));
    }
  }
  for (const auto& entry : read) plan.bytes_read += entry.second;
  for (int64_t i = std::ssize(kernel.boundaries); i-- > 0;) {
    if (pipeline.is_intermediate(kernel.boundaries[i].buffer)) plan.cuts.erase(plan.cuts.begin() + i);
  }
}

}  // namespace

KernelPlan ProgramPlan::describe_kernel(const PlannedKernel& planned) const {
  poll_caller();
  const Platform& platform = settings_.platform;
  const Kernel& kernel = *planned.kernel;
  const KernelTiling& outer = planned.tiling;
  std::vector<StageReport> reports;
  std::vector<std::string> loop_forms;
  for (size_t i = 0; i < kernel.stages.size(); ++i) {
    const Stage& stage = *kernel.stages[i];
    const Problem& problem = planned.problems[i];
    if (stage.is<CustomStage>()) {
      reports.push_back(report_of_tiled_body(stage, outer.tile, outer.cores));
      loop_forms.emplace_back("custom body");
    } else if (outer.is_resident) {
      const Tiling inner = tiling_within(problem, outer);
      reports.push_back(report_of_stage(stage, problem, for_whole_problem(inner, problem, outer), platform));
      loop_forms.push_back(loop_form_name(problem, inner, outer));
    } else {
      reports.push_back(report_of_stage(stage, problem, planned.stage_tilings[i], platform));
      loop_forms.push_back(loop_form_name(problem, planned.stage_tilings[i], platform));
    }
  }
  if (const std::optional<PairedMaps> pair = paired_maps(kernel, outer))
    loop_forms[pair->costly] += ", with the stores of the tile before";
  const KernelSummarizer summarizer(program_, platform, kCpuReasons);
  KernelPlan plan = summarizer.summarize(kernel, reports, outer.is_resident, outer.is_resident ? outer.local_bytes : 0);
  plan.is_tuned = plan.is_tuned || outer.solution.is_advised;
  if (interpreter_ == nullptr) plan.loop_forms = std::move(loop_forms);
  summarizer.describe_sharing(kernel, outer.cores, plan);
  if (planned.pipeline) describe_pipelined(*planned.pipeline, kernel, plan);
  return plan;
}

std::vector<KernelPlan> ProgramPlan::describe() const {
  std::vector<KernelPlan> plans;
  plans.reserve(kernels_.size());
  for (const PlannedKernel& planned : kernels_) plans.push_back(describe_kernel(planned));
  return plans;
}

}  // namespace tilefold::cpu

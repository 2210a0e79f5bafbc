#include "engine/explain.h"

#include "backend/ascend/describe.h"
#include "backend/cpu/plan/kernel_tiling.h"
#include "backend/cuda/describe.h"
#include "backend/cuda/plan/kernel.h"
#include "backend/plan/custom_report.h"
#include "backend/plan/kernel_plans.h"
#include "backend/plan/vector_functions.h"
#include "engine/devices.h"
#include "engine/plan.h"
#include "kernel/series_order.h"
#include "runtime/caller.h"
#include "support/text.h"

namespace tilefold {
namespace {

SweepPlan describe_sweep(const Stage& stage, const Sweep& sweep, const Platform& platform) {
  SweepPlan plan = outline_of(stage, sweep);
  const VectorFunctions functions = partition(sweep, platform);
  plan.peak_buffers = functions.peak_buffers;
  for (const std::vector<int>& chain : functions.chains) {
    std::vector<std::string>& names = plan.chains.emplace_back();
    for (const int at : chain) names.emplace_back(info_of(sweep.body.instructions[at].op).name);
  }
  return plan;
}

std::string describe_order(const Problem& problem) {
  if (const auto* own = problem.stage->as<WindowStage>()) {
    const WindowOrder order(own->window);
    return fmt::format("a tail of {}, {} of {}, and a prefix", order.tail_length,
                       counted(order.block_intervals, "interval"), WindowOrder::kInterval);
  }
  if (const auto* own = problem.stage->as<ScatterStage>()) {
    const KeyedOrder order(problem.layout.reduced_count, own->group_count);
    return fmt::format("a table of {} for every {}", counted(own->group_count, "group"),
                       counted(order.part_length, "element"));
  }
  return problem.order.to_string();
}

/// A stage's tiling within a tile of its kernel, restated for the whole problem.
Tiling restated(Tiling tiling, const Problem& whole, const KernelTiling& outer) {
  const Layout part = restricted(whole, outer.tile, outer.tile).layout;
  const std::vector<int64_t> extents = extents_of(whole.layout);
  TilingData& data = tiling.data;
  // The cut is the stage's own, unless the kernel's lies further in.
  Cut a{whole.layout.innermost_a(), 0};
  while (a.axis > data.a_split_idx && part.axes[a.axis].extent == extents[a.axis]) a.axis -= 2;
  a.factor = a.axis == data.a_split_idx ? data.a_ub_factor : part.axes[a.axis].extent;

  const TilingData counts = TileSpace(extents.data(), static_cast<int>(extents.size())).describe(a, {1, 1});
  data.a_total = counts.a_total;
  data.a_split_idx = a.axis;
  data.a_ub_factor = a.factor;
  data.inner_a_prod_align = counts.inner_a_prod_align;
  data.a_split_chunk_cnt = counts.a_split_chunk_cnt;
  data.a_loop_cnt_total = counts.a_loop_cnt_total;
  deal_to_cores(data, outer.cores);
  return tiling;
}

KernelPlan describe(const Program& program, const Kernel& kernel, Advisor& advisor) {
  poll_caller();
  const Platform& platform = advisor.platform();
  const KernelTiling outer = advisor.tile(program, kernel);
  std::vector<StageReport> reports;
  for (const auto& stage : kernel.stages) {
    if (stage->is<CustomStage>()) {
      reports.push_back(report_of_tiled_body(*stage, outer.tile, outer.cores));
      continue;
    }
    const Problem whole = problem_of(stage, current_settings().leaf_steps);
    StageReport& report = reports.emplace_back(StageReport{
        whole.layout,
        {},
        outer.is_resident ? restated(advisor.tile_within(whole, outer), whole, outer) : advisor.tile(whole)});
    for (const Axis& axis : whole.layout.axes)
      report.axis_stride.push_back(axis.stride_bytes[0] / bytes_of(stage->operands[0].dtype));
    if (!report.tiling.key.is_empty_tensor && !stage->is_map()) report.order = describe_order(whole);
    if (!stage->is_map()) report.sweeps.push_back(describe_sweep(*stage, stage->elements, platform));
    report.sweeps.push_back(describe_sweep(*stage, stage->outputs, platform));
  }
  KernelPlan plan =
      summarize(program, kernel, reports, platform, outer.is_resident, outer.is_resident ? outer.local_bytes : 0);
  plan.is_tuned = plan.is_tuned || outer.solution.is_advised;
  describe_binding(kernel, outer.cores, platform, plan);
  return plan;
}

}  // namespace

std::vector<KernelPlan> explain(const Graph& graph, const CallArguments& arguments,
                                const std::optional<Platform>& platform) {
  const ScopedOptions chosen({.platform = platform});
  const bool is_on_gpu = arguments.arrays.size() > 0 && arguments.arrays[0]->device.is_cuda();
  const Settings settings =
      is_on_gpu ? settings_on(arguments.arrays[0]->device, current_settings()) : current_settings();
  const Platform planned =
      platform && !(is_on_gpu && platform->is_cpu) ? settings.platform : platform_to_run_on(settings);
  const Binding binding = checked_binding(graph, arguments);
  if (planned.is_gpu)
    return explain_on_gpu(program_for(graph, binding, arguments, kGpuFusionLimits), planned, settings.block_length);
  if (!planned.is_cpu) return explain_on_device(fit_program(graph, binding, planned, settings.block_length), planned);
  const Program program = program_for(graph, binding, arguments);
  Advisor advisor(planned, settings);
  std::vector<KernelPlan> plans;
  plans.reserve(program.kernels.size());
  for (const Kernel& kernel : program.kernels) plans.push_back(describe(program, kernel, advisor));
  return plans;
}

}  // namespace tilefold

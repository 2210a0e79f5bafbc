#include "engine/explain.h"

#include <algorithm>
#include <map>

#include "engine/plan.h"
#include "engine/plan_reasons.h"
#include "support/sequence.h"
#include "support/text.h"
#include "tiling/kernel_tiling.h"
#include "tiling/vector_functions.h"

namespace tilefold {
namespace {

SweepPlan describe_sweep(const Stage& stage, const Sweep& sweep, const Platform& platform) {
  const bool is_after = !stage.is_map() && &sweep == &stage.outputs;
  SweepPlan plan{.name = is_after ? "after " + stage.name : stage.name};
  for (int64_t axis = 0; axis < stage.shape.size(); ++axis) {
    if (!is_after || stage.is_scan() || !stage.reduced[axis]) plan.shape.push_back(stage.shape[axis]);
    if (!is_after && stage.reduced[axis]) plan.reduced.push_back(axis);
  }
  const VectorFunctions functions = partition(sweep, platform);
  plan.peak_buffers = functions.peak_buffers;
  for (const std::vector<int>& chain : functions.chains) {
    std::vector<std::string>& names = plan.chains.emplace_back();
    for (const int at : chain) names.emplace_back(info_of(sweep.body.instructions[at].op).name);
  }
  return plan;
}

/// An element that is broadcast counts once, and so does one that several stages of a resident kernel read.
void count_traffic(const Kernel& kernel, bool is_resident, KernelPlan& plan) {
  std::map<int64_t, int64_t> in_cache;
  for (const auto& stage : kernel.stages) {
    if (!is_resident) in_cache.clear();
    for (int64_t i = 0; i < std::ssize(stage->operands); ++i) {
      const Operand& operand = stage->operands[i];
      if (operand.is_local && is_resident) continue;
      const int64_t bytes = stage->bytes_of_operand(i);
      const int64_t fresh = std::max<int64_t>(bytes - in_cache[operand.buffer], 0);
      in_cache[operand.buffer] += fresh;
      (operand.is_output ? plan.bytes_written : plan.bytes_read) += fresh;
      if (operand.is_local && operand.is_output) plan.workspace_bytes += bytes;
    }
  }
}

/// A stage's tiling within a tile of its kernel, restated for the whole problem.
Tiling restated(Tiling tiling, const Problem& whole, const KernelTiling& outer, const Platform& platform) {
  const Layout part = restricted(whole, outer.tile, outer.tile).layout;
  const std::vector<int64_t> extents = extents_of(whole.layout);
  TilingData& data = tiling.data;
  // The cut is the stage's own, unless the kernel's lies further in.
  Cut a{whole.layout.innermost_a(), 0};
  while (a.axis > data.a_split_idx && part.axes[a.axis].extent == extents[a.axis]) a.axis -= 2;
  a.factor = a.axis == data.a_split_idx ? data.a_ub_factor : part.axes[a.axis].extent;

  const TilingData counts = TileSpace(extents.data(), static_cast<int>(extents.size())).describe(a, {1, 1});
  const bool pads = !platform.is_cpu && !whole.layout.ends_reduced() && a.axis < whole.layout.innermost_a();
  const int64_t granule = pads ? ceil_div(platform.block_bytes, bytes_of(whole.stage->operands[0].dtype)) : 1;
  data.a_total = counts.a_total;
  data.a_split_idx = a.axis;
  data.a_ub_factor = a.factor;
  data.inner_a_prod_align = pads ? counts.inner_a_prod_align / extents.back() * ceil_align(extents.back(), granule)
                                 : counts.inner_a_prod_align;
  data.a_split_chunk_cnt = counts.a_split_chunk_cnt;
  data.a_loop_cnt_total = counts.a_loop_cnt_total;
  deal_to_cores(data, outer.cores);
  return tiling;
}

void describe_leading_stage(const Problem& problem, const Tiling& tiling, const Platform& platform, KernelPlan& plan) {
  const auto& [stage, layout, order] = problem;
  plan.template_name = tiling.key.template_name();
  plan.pattern = layout.pattern();
  plan.is_scan = stage->is_scan();
  plan.is_group = tiling.key.is_group;
  plan.is_empty_tensor = tiling.key.is_empty_tensor;
  for (const Axis& axis : layout.axes) {
    plan.axis_shape.push_back(axis.extent);
    plan.axis_stride.push_back(axis.stride_bytes[0] / bytes_of(stage->operands[0].dtype));
  }
  plan.tiling_data = tiling.fields();
  if (platform.is_cpu && !plan.is_empty_tensor && !stage->is_map()) plan.order = order.to_string();
}

/// Keeps those of the stage that needs the most.
void count_local_memory(const Tiling& tiling, const KernelTiling& outer, KernelPlan& plan) {
  const int64_t kept = outer.is_resident ? outer.local_bytes : 0;
  if (tiling.local_bytes() + kept <= plan.local_bytes) return;
  plan.local_bytes = tiling.local_bytes() + kept;
  plan.local_uses.clear();
  for (const auto& [name, bytes] : concat(std::vector<LocalUse>{{"kept between stages", kept}}, tiling.local)) {
    if (bytes > 0) plan.local_uses.emplace_back(name, bytes);
  }
}

KernelPlan describe(const Program& program, const Kernel& kernel, const KernelTiling& outer, Advisor& advisor) {
  const Platform& platform = advisor.platform();
  KernelPlan plan{.name = kernel.name(), .platform = platform.name, .local_capacity = platform.local_bytes};
  if (kernel.stages.size() > 1) plan.form = outer.is_resident ? "resident" : "streaming";
  plan.is_tuned = outer.solution.is_advised;
  const auto first_fold = std::ranges::find_if_not(kernel.stages, &Stage::is_map);
  const auto& leading = first_fold == kernel.stages.end() ? kernel.stages[0] : *first_fold;

  int64_t partial_bytes = 0;
  for (const auto& stage : kernel.stages) {
    const Problem whole = problem_of(stage, current_settings().leaf_steps);
    const Tiling tiling =
        outer.is_resident ? restated(advisor.tile_within(whole, outer), whole, outer, platform) : advisor.tile(whole);
    if (stage == leading) {
      describe_leading_stage(whole, tiling, platform, plan);
      plan.reasons = reasons_for(kernel, outer, whole, tiling, platform);
      plan.core_tiles = tiles_by_core(tiling, platform);
    }
    count_local_memory(tiling, outer, plan);
    plan.is_tuned = plan.is_tuned || tiling.solution.is_advised;
    if (stage->is_scan() && !plan.block_length) plan.block_length = tiling.block_length;
    partial_bytes = std::max(partial_bytes, tiling.workspace_bytes);
    if (!stage->is_map()) plan.sweeps.push_back(describe_sweep(*stage, stage->elements, platform));
    plan.sweeps.push_back(describe_sweep(*stage, stage->outputs, platform));
    plan.ir += stage->to_string();
    for (const Operand& operand : stage->operands) {
      if (operand.is_output) plan.result = program.buffers[operand.buffer].spec;
    }
  }
  plan.workspace_bytes = partial_bytes;
  count_traffic(kernel, outer.is_resident, plan);
  for (const auto& [index, reason] : kernel.boundaries) {
    const Buffer& buffer = program.buffers[index];
    plan.cuts.push_back(
        {fmt::format("{} {} {}", buffer.name, name_of(buffer.spec.dtype), tuple_text(buffer.spec.shape)),
         buffer.spec.size() * bytes_of(buffer.spec.dtype), reason});
  }
  return plan;
}

std::vector<KernelPlan> describe(const Program& program, const Platform& platform, bool may_be_resident) {
  Advisor advisor(platform, current_settings());
  std::vector<KernelPlan> plans;
  plans.reserve(program.kernels.size());
  for (const Kernel& kernel : program.kernels) {
    plans.push_back(
        describe(program, kernel, may_be_resident ? advisor.tile(program, kernel) : KernelTiling(), advisor));
  }
  return plans;
}

}  // namespace

std::vector<KernelPlan> explain(const Graph& graph, const CallArguments& arguments,
                                const std::optional<Platform>& platform) {
  const ScopedOptions chosen({.platform = platform});
  Platform planned = current_settings().platform;
  planned.is_cpu = planned.is_cpu || !platform;
  const auto fused = [&](const FusionLimits& limits) { return program_for(graph, arguments, limits).value(); };
  FusionLimits limits;
  if (!planned.is_cpu) limits.kept_bytes = planned.local_bytes / 4;
  const Program program = fused(limits);
  scalars_of(program, arguments.scalars);
  if (planned.is_cpu) return describe(program, planned, true);

  // Where a device has no room, each attempt asks for less: first no tile is kept between stages, and then each
  // reduction has the buffers to itself.
  for (const bool may_be_resident : {true, false}) {
    try {
      return describe(program, planned, may_be_resident);
    } catch (const NoRoom&) {  // NOLINT(bugprone-empty-catch): the last attempt reports it.
    }
  }
  limits.state_scalars = 1;
  return describe(fused(limits), planned, false);
}

}  // namespace tilefold

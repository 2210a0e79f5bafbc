#include "backend/plan/kernel_plans.h"

#include <algorithm>
#include <map>

#include "shape/memory.h"
#include "support/sequence.h"
#include "support/text.h"

namespace tilefold {
namespace {

/// An element that is broadcast counts once, and so does one that several stages of a resident kernel read.
void count_traffic(const Program& program, const Kernel& kernel, bool is_resident, KernelPlan& plan) {
  std::map<int64_t, int64_t> in_cache;
  for (const auto& stage : kernel.stages) {
    if (!is_resident) in_cache.clear();
    std::map<int64_t, int64_t> loaded;
    for (int64_t i = 0; i < std::ssize(stage->operands); ++i) {
      const Operand& operand = stage->operands[i];
      if (operand.is_local && is_resident) continue;
      int64_t bytes = stage->bytes_of_operand(i);
      // Several views of one buffer, as in a stencil or a network, read at most all of it.
      if (!operand.is_output && !operand.is_index()) {
        const Spec& whole = program.buffers[operand.buffer].spec;
        bytes = std::min(loaded[operand.buffer] += bytes, std::max(bytes, dense_bytes(whole)));
      }
      // Stages that write to the same buffer write different parts of it.
      const int64_t fresh = operand.is_output ? bytes : std::max<int64_t>(bytes - in_cache[operand.buffer], 0);
      in_cache[operand.buffer] += fresh;
      (operand.is_output ? plan.bytes_written : plan.bytes_read) += fresh;
      if (operand.is_local && operand.is_output) plan.workspace_bytes += bytes;
    }
  }
}

/// How many of `items` go to `taker`, when the first few takers get one more than the rest.
int64_t share_of(int64_t items, int64_t takers, int64_t taker) {
  return items / takers + (taker < items % takers ? 1 : 0);
}

/// The number of tiles that each of the platform's cores starts with.
std::vector<int64_t> tiles_by_core(const Tiling& tiling, const Platform& platform) {
  const TilingData& data = tiling.data;
  const int64_t groups = std::max<int64_t>(data.r_group_count, 1);
  // Tasks are dealt to the cores in order, and the R chunks of an A chunk to its tasks.
  const auto tiles_before = [&](int64_t task) {
    const int64_t group = task % groups;
    return task / groups * data.r_chunk_count + group * (data.r_chunk_count / groups) +
           std::min(group, data.r_chunk_count % groups);
  };
  std::vector<int64_t> tiles(platform.cores);
  for (int64_t core = 0, task = 0; core < data.used_cores; ++core) {
    const int64_t tasks = share_of(data.a_chunk_count * groups, data.used_cores, core);
    tiles[core] = tiles_before(task + tasks) - tiles_before(task);
    task += tasks;
  }
  return tiles;
}

void describe_leading_stage(const StageReport& stage, const Platform& platform, KernelPlan& plan) {
  const Tiling& tiling = stage.tiling;
  plan.template_name = tiling.key.template_name();
  plan.pattern = stage.layout.pattern();
  plan.is_group = tiling.key.is_group;
  plan.is_empty_tensor = tiling.key.is_empty_tensor;
  plan.axis_shape = extents_of(stage.layout);
  plan.axis_stride = stage.axis_stride;
  plan.tiling_data = tiling.fields();
  plan.order = stage.order;
  plan.core_tiles = tiles_by_core(tiling, platform);
}

/// The plan shows the local memory of whichever stage needs the most.
void count_local_memory(const Tiling& tiling, int64_t kept_bytes, KernelPlan& plan) {
  if (tiling.local_bytes() + kept_bytes <= plan.local_bytes) return;
  plan.local_bytes = tiling.local_bytes() + kept_bytes;
  plan.local_uses.clear();
  for (const auto& [name, bytes] : concat(std::vector<LocalUse>{{"kept between stages", kept_bytes}}, tiling.local)) {
    if (bytes > 0) plan.local_uses.emplace_back(name, bytes);
  }
}

}  // namespace

std::vector<int64_t> axis_strides_of(const Layout& layout, DType dtype) {
  std::vector<int64_t> strides;
  strides.reserve(layout.axes.size());
  for (const Axis& axis : layout.axes) strides.push_back(axis.stride_bytes[0] / bytes_of(dtype));
  return strides;
}

SweepPlan outline_of(const Stage& stage, const Sweep& sweep) {
  const bool is_after = !stage.is_map() && &sweep == &stage.outputs;
  SweepPlan plan{.name = is_after ? "after " + stage.name : stage.name};
  const Dims outputs = stage.outputs_shape();
  // A sort's first axis is for its levels, which only the outputs have.
  const int64_t first = stage.is<SortStage>() && !is_after ? 1 : 0;
  for (int64_t axis = first; axis < stage.shape.size(); ++axis) {
    if (!is_after || stage.has_scan() || !stage.reduced[axis]) plan.shape.push_back(stage.shape[axis]);
    if (is_after && stage.is<SortStage>() && stage.reduced[axis] && outputs[axis] != 1)
      plan.shape.push_back(outputs[axis]);
    if (is_after && stage.is<ScatterStage>() && axis == list_of(stage.reduced)[0])
      plan.shape.push_back(stage.as<ScatterStage>()->group_count);
    if (!is_after && stage.reduced[axis]) plan.reduced.push_back(axis - first);
  }
  return plan;
}

KernelPlan KernelSummarizer::summarize(const Kernel& kernel, const std::vector<StageReport>& stages, bool is_resident,
                                       int64_t kept_bytes) const {
  KernelPlan plan{.name = kernel.name(), .platform = platform_.name, .local_capacity = platform_.local_bytes};
  if (kernel.stages.size() > 1) plan.form = is_resident ? "resident" : "streaming";
  const size_t first_fold =
      (std::ranges::find_if_not(kernel.stages, &Stage::is_map) - kernel.stages.begin()) % kernel.stages.size();
  const StageReport& leading = stages[std::min(first_fold, stages.size() - 1)];
  plan.is_scan = kernel.stages[first_fold]->has_scan();
  describe_leading_stage(leading, platform_, plan);
  plan.reasons = reasons_for(kernel, is_resident, *kernel.stages[first_fold], leading);

  for (size_t i = 0; i < stages.size(); ++i) {
    const Tiling& tiling = stages[i].tiling;
    count_local_memory(tiling, kept_bytes, plan);
    plan.is_tuned = plan.is_tuned || tiling.solution.is_advised;
    if (kernel.stages[i]->has_scan() && !plan.block_length) plan.block_length = tiling.block_length;
    plan.workspace_bytes = std::max(plan.workspace_bytes, tiling.workspace_bytes);
    plan.sweeps = concat(std::move(plan.sweeps), stages[i].sweeps);
  }
  for (const auto& stage : kernel.stages) {
    plan.ir += stage->to_string();
    for (const Operand& operand : stage->operands) {
      if (operand.is_output) plan.result = program_.buffers[operand.buffer].spec;
    }
  }
  count_traffic(program_, kernel, is_resident, plan);
  for (const auto& [index, reason] : kernel.boundaries) {
    const Buffer& buffer = program_.buffers[index];
    plan.cuts.push_back(
        {fmt::format("{} {} {}", buffer.name, name_of(buffer.spec.dtype), tuple_text(buffer.spec.shape)),
         dense_bytes(buffer.spec), reason});
  }
  return plan;
}

}  // namespace tilefold

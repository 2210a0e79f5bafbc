#include "backend/cuda/describe.h"

#include "backend/cuda/codegen/kernel_source.h"
#include "backend/plan/custom_report.h"
#include "support/text.h"

namespace tilefold::cuda {
namespace {

constexpr ReasonTexts kCudaReasons = {
    .split_scan = "each takes a part of the run, and the totals of the parts before give its carry"};

std::string order_text(const GpuStage& stage, const GpuSchedule& schedule) {
  const std::string vectors =
      fmt::format("{} of {}{}", counted(schedule.steps, "vector"), stage.lanes, stage.is_peeled() ? ", peeled," : "");
  const std::string_view noun = stage.runs_along_rows ? "row" : "column";
  if (schedule.is_selection)
    return fmt::format("blocks count the keys' bytes, in {} passes", schedule.passes.size() / 2);
  if (stage.stage->is<SortStage>())
    return fmt::format(
        "blocks sort runs, which take {} to join",
        counted(std::ranges::count(schedule.passes, std::string_view("merge_runs"), &GpuSchedule::Pass::function),
                "merge"));
  if (stage.stage->is<ScatterStage>())
    return fmt::format("{} has a table of {} for every {}", schedule.team == 1 ? "a thread" : "a warp",
                       counted(stage.slot_points(), "group"), counted(schedule.group_steps, "element"));
  if (stage.stage->is_map())
    return fmt::format("each thread takes {}{}", vectors, stage.is_crosswise() ? ", crosswise" : "");
  if (schedule.cluster > 1)
    return fmt::format("a cluster of {} blocks for each {}; each thread takes {}", schedule.cluster, noun, vectors);
  const std::string warps =
      schedule.team == schedule.block_threads ? "a block" : counted(schedule.team / kGpuWarp, "warp");
  const bool has_warps = stage.runs_along_rows && schedule.team >= kGpuWarp;
  return fmt::format("{} for each {}; each thread takes {} at a time",
                     has_warps ? warps : counted(schedule.team, "thread"), noun, vectors);
}

/// The box that comes nearest to a run of `points` consecutive points along the axes of one kind, kept or reduced.
Cut cut_at(const TileSpace& space, int kind, int64_t points) {
  int64_t axis = space.innermost(kind);
  while (axis >= 2 && points > space.inner_size(axis - 2)) axis -= 2;
  return {axis, std::max<int64_t>(
                    std::min(ceil_div(points, std::max<int64_t>(space.inner_size(axis), 1)), space.extent(axis)), 1)};
}

/// Reports a schedule as a tiling. The A chunk is one block's rows, and the R chunk what a team loads at a time.
StageReport report_of(const GpuKernel& kernel, size_t index, const Platform& platform) {
  const GpuStage& stage = kernel.stages[index];
  if (stage.stage->is<CustomStage>()) {
    Dims tile;
    for (const Axis& axis : stage.kept) tile.push_back(axis.extent);
    return report_of_body(*stage.stage, tile, platform.cores);
  }
  const GpuSchedule& schedule = kernel.schedules[index];
  StageReport report{GpuStage(stage.stage).layout, {}, {}, order_text(stage, schedule)};
  report.axis_stride = axis_strides_of(report.layout, stage.operands[0].dtype);

  const int64_t block_length = schedule.cluster * schedule.team * schedule.steps * stage.lanes / stage.tracks();
  const int64_t rows = schedule.block_threads / schedule.team * stage.tracks() *
                       (stage.stage->is_map() && !schedule.held ? schedule.steps : 1);
  const std::vector<int64_t> extents = extents_of(report.layout);
  const TileSpace space(extents.data(), static_cast<int>(extents.size()));
  const bool is_group = schedule.is_group() && !stage.stage->is_map();
  Tiling& tiling = report.tiling;
  tiling = {.key = {is_group, report.layout.emptiness != Emptiness::None},
            .data = space.describe(cut_at(space, kKept, kernel.is_tiled() ? stage.layout.output_count : rows),
                                   cut_at(space, kReduced, block_length)),
            .local = {{"states", std::max(schedule.scratch_bytes, schedule.merge_scratch_bytes)}},
            .workspace_bytes = schedule.partial_bytes(stage),
            .block_length = block_length};
  TilingData& data = tiling.data;
  data.a_chunk_count =
      kernel.is_tiled() ? kernel.tile_count : schedule.blocks / (is_group ? schedule.groups : schedule.cluster);
  tiling.solution = schedule.held ? kernel.solution : schedule.solution;
  if (!stage.has_results) data = {};
  deal_to_cores(data, platform.cores);
  if (is_group) {
    data.r_group_count = schedule.groups;
    data.used_cores = std::min(schedule.blocks, platform.cores);
  }
  if (!stage.stage->is_map()) report.sweeps.push_back(outline_of(*stage.stage, stage.stage->elements));
  report.sweeps.push_back(outline_of(*stage.stage, stage.stage->outputs));
  return report;
}

}  // namespace

std::vector<KernelPlan> describe_job(const Program& program, const Job& job, const Platform& platform) {
  const KernelSummarizer summarizer(program, platform, kCudaReasons);
  std::vector<KernelPlan> plans;
  for (const Job::Part& part : job.parts) {
    const Kernel& kernel = program.kernels[plans.size()];
    const GpuKernel& planned = part.kernel;
    std::vector<StageReport> reports;
    for (size_t i = planned.stages.size() - kernel.stages.size(); i < planned.stages.size(); ++i)
      reports.push_back(report_of(planned, i, platform));
    const bool is_resident = planned.residency == Residency::Resident;
    KernelPlan& plan = plans.emplace_back(
        summarizer.summarize(kernel, reports, planned.is_one_launch(), is_resident ? planned.tile_bytes : 0));
    if (planned.residency == Residency::Spilled) {
      plan.workspace_bytes = planned.blocks * planned.tile_bytes;
      plan.reasons.back() = "shared memory cannot hold a tile, so each block keeps its own in the workspace";
    }
    if (planned.residency == Residency::Held) {
      plan.form = "held";
      plan.reasons.resize(1);
      plan.reasons.emplace_back(
          "each thread holds its part of a row in registers, from the first load to the last store");
    }
    if (planned.plain_stages > 0)
      plan.reasons.emplace_back("a row is computed again with scaled sums if a statistic may have left the range");
    summarizer.describe_sharing(kernel, planned.blocks, plan);
    for (size_t i = 0; i < planned.stages.size(); ++i) {
      const Stage& stage = *planned.stages[i].stage;
      const bool is_read_twice =
          stage.has_scan() && planned.schedules[i].is_group() && !planned.schedules[i].is_chained;
      for (int64_t operand = 0; is_read_twice && operand < std::ssize(stage.operands); ++operand)
        plan.bytes_read += stage.elements.loads(operand) ? stage.bytes_of_operand(operand) : 0;
    }
    if (!part.launches.empty()) plan.source = unit_of(part, accesses_of(part)).text;
  }
  return plans;
}

}  // namespace tilefold::cuda

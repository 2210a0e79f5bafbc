#include "backend/plan/kernel_plans.h"
#include "support/text.h"

namespace tilefold {
namespace {

/// Whether the tiles cut R, and leave a short last A axis whole.
bool keeps_a_short_tail(const Stage& stage, const StageReport& report, int64_t cache_line_bytes) {
  const TilingData& data = report.tiling.data;
  if (stage.operands.empty() || report.layout.axes.empty() || report.layout.ends_reduced()) return false;
  const int64_t tail = report.layout.axes.back().extent;
  const bool is_whole = data.a_split_axis < report.layout.rank() - 1 || data.a_chunk_length >= tail;
  return is_whole && data.r_chunk_count > 1 && tail > 1 && tail * bytes_of(stage.operands[0].dtype) < cache_line_bytes;
}

}  // namespace

std::string KernelSummarizer::template_reason(const Stage& stage, const StageReport& report) const {
  const Tiling& tiling = report.tiling;
  const TilingData& data = tiling.data;
  const std::string chunks = counted(data.a_chunk_count, "A chunk");
  if (tiling.key.is_empty_tensor)
    return report.layout.output_count == 0 ? "there are no results" : "there is nothing to reduce";
  if (tiling.key.is_group) {
    using Text = std::string_view;
    const Text split =
        stage.visit([](const WindowStage&) { return Text("runs are cut too, and each stretch reads a window back"); },
                    [&](const ScanStage&) { return texts_.split_scan; },
                    [](const SortStage&) { return Text("the cores share each row"); },
                    [](const OneOf<MapStage, FoldStage, ScatterStage, CustomStage> auto&) {
                      return Text("R is split too and partial states are merged");
                    });
    return fmt::format("{} cannot keep {} evenly busy, so {}", chunks, counted(platform_.cores, "core"), split);
  }
  if (data.used_cores == platform_.cores)
    return fmt::format("{} can keep every core busy, so no core needs another's results", chunks);
  if (stage.has_scan() && !texts_.unsplit_scan.empty() && data.r_chunk_count > 1)
    return std::string(texts_.unsplit_scan);
  return fmt::format("more than {} would finish no sooner", counted(data.used_cores, "core"));
}

std::vector<std::string> KernelSummarizer::reasons_for(const Kernel& kernel, bool is_resident, const Stage& leading,
                                                       const StageReport& report) const {
  std::vector<std::string> reasons = {template_reason(leading, report)};
  if (is_resident && kernel.stages.size() > 1) {
    reasons.push_back(
        fmt::format("its {} stages run on one tile in turn, while that is in local memory", kernel.stages.size()));
  } else if (kernel.stages.size() > 1) {
    reasons.emplace_back(
        "a tile for all its stages would be too large, too narrow or one of too few, so each covers everything in "
        "turn");
  }
  if (!is_resident && keeps_a_short_tail(leading, report, platform_.cache_line_bytes))
    reasons.emplace_back("the last axis is shorter than a cache line, so it was sized before R");
  return reasons;
}

void KernelSummarizer::describe_sharing(const Kernel& kernel, int64_t sharers, KernelPlan& plan) const {
  const Stage* stage = kernel.first_custom();
  if (stage == nullptr) return;
  plan.sub_blocks = sharers;
  if (stage->runs_whole()) {
    plan.fallback_reason = stage->as<CustomStage>()->fallback_reason;
    plan.reasons = {fmt::format("{} runs whole and once, on sub-block 0", stage->name)};
  } else if (sharers > 1) {
    plan.reasons[0] =
        fmt::format("only the parallel axes of {} are split, and each part has all of its reduction axes", stage->name);
  } else if (platform_.cores == 1) {
    plan.fallback_reason = "the platform has one core";
  } else {
    plan.fallback_reason = texts_.unshared_body;
  }
}

}  // namespace tilefold

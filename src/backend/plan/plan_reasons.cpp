#include "backend/plan/plan_reasons.h"

#include "support/text.h"

namespace tilefold {
namespace {

std::string template_reason(const Problem& problem, const Tiling& tiling, const Platform& platform) {
  const TilingData& data = tiling.data;
  const std::string chunks = counted(data.a_loop_cnt_total, "A chunk");
  if (tiling.key.is_empty_tensor)
    return problem.layout.output_count == 0 ? "there are no results" : "there is nothing to reduce";
  if (tiling.key.is_group && problem.stage->is<WindowStage>())
    return fmt::format("{} cannot keep {} evenly busy, so runs are cut too, and each stretch reads a window back",
                       chunks, counted(platform.cores, "core"));
  if (tiling.key.is_group) {
    const std::string_view scans = platform.is_gpu
                                       ? "groups of blocks are totalled first, and then scanned from their carries"
                                       : "they take the blocks in turn and hand the carry on";
    return fmt::format("{} cannot keep {} evenly busy, so {}", chunks, counted(platform.cores, "core"),
                       problem.stage->has_scan() ? scans : "R is split too and partial states are merged");
  }
  if (data.used_core_num == platform.cores)
    return fmt::format("{} can keep every core busy, so no core needs another's results", chunks);
  if (problem.stage->has_scan() && !platform.is_cpu && !platform.is_gpu && data.r_loop_cnt_total > 1)
    return "on a device, each run of a scan stays on one core";
  return fmt::format("more than {} would finish no sooner", counted(data.used_core_num, "core"));
}

/// The share of one of so many takers: the first few get one more.
int64_t share_of(int64_t items, int64_t takers, int64_t taker) {
  return items / takers + (taker < items % takers ? 1 : 0);
}

}  // namespace

std::vector<std::string> reasons_for(const Kernel& kernel, bool is_resident, const Problem& leading,
                                     const Tiling& tiling, const Platform& platform) {
  std::vector<std::string> reasons = {template_reason(leading, tiling, platform)};
  if (is_resident && kernel.stages.size() > 1) {
    reasons.push_back(
        fmt::format("its {} stages run on one tile in turn, while that is in local memory", kernel.stages.size()));
  } else if (kernel.stages.size() > 1) {
    reasons.emplace_back(
        "a tile for all its stages would be too large, too narrow or one of too few, so each covers everything in "
        "turn");
  }
  if (tiling.solution.is_reordered && !is_resident)
    reasons.emplace_back("the last axis is shorter than a cache line, so it was sized before R");
  return reasons;
}

std::vector<int64_t> tiles_by_core(const Tiling& tiling, const Platform& platform) {
  const TilingData& data = tiling.data;
  const int64_t groups = std::max<int64_t>(data.r_group_cnt, 1);
  // Tasks are dealt to the cores in order, and the R chunks of an A chunk to its tasks.
  const auto tiles_before = [&](int64_t task) {
    const int64_t group = task % groups;
    return task / groups * data.r_loop_cnt_total + group * (data.r_loop_cnt_total / groups) +
           std::min(group, data.r_loop_cnt_total % groups);
  };
  std::vector<int64_t> tiles(platform.cores);
  for (int64_t core = 0, task = 0; core < data.used_core_num; ++core) {
    const int64_t tasks = share_of(data.a_loop_cnt_total * groups, data.used_core_num, core);
    tiles[core] = tiles_before(task + tasks) - tiles_before(task);
    task += tasks;
  }
  return tiles;
}

}  // namespace tilefold

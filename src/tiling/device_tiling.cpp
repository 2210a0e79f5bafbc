#include <algorithm>

#include "support/arithmetic.h"
#include "support/fail.h"
#include "tiling/blocks.h"
#include "tiling/device_model.h"
#include "tiling/tiling.h"
#include "tiling/vector_functions.h"

namespace tilefold {
namespace {

/// The device's templates are written for patterns up to ARARARARA.
constexpr int64_t kMaxPatternRank = 9;

bool is_crosswise(const Problem& problem) {
  const auto lies_along = [&](const Axis& dense, const Axis& other) {
    for (size_t i = 0; i < dense.stride_bytes.size(); ++i) {
      if (dense.stride_bytes[i] == bytes_of(problem.stage->operands[i].dtype) && other.stride_bytes[i] != 0)
        return true;
    }
    return false;
  };
  const Axis& last = problem.layout.axes.back();
  const Axis& before = problem.layout.axes[problem.layout.rank() - 2];
  return before.extent > 1 && lies_along(last, before) && lies_along(before, last);
}

DeviceNeeds needs_of(const Problem& problem, const Platform& platform) {
  const Stage& stage = *problem.stage;
  DeviceNeeds needs{.item_bytes = bytes_of(stage.operands[0].dtype),
                    .width_bytes = std::max(lane_bytes(stage), kLeastWidthBytes),
                    .post_buffers = partition(stage.outputs, platform).peak_buffers,
                    .streams = 0,
                    .operations = 1 + stage.main_sweep().body.cost(),
                    .is_crosswise = is_crosswise(problem)};
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i) {
    if (!stage.operands[i].is_index() && (stage.is_scan() || stage.main_sweep().touches(i))) ++needs.streams;
  }
  if (stage.is_map()) return needs;
  needs.pre_buffers = partition(stage.elements, platform).peak_buffers;
  if (stage.is_fold()) {
    // The extra buffer holds the chunk that the cache tree pairs with the current one.
    ++needs.pre_buffers;
    needs.state_bytes = total_bytes(stage.elements.state_dtypes(), kLeastWidthBytes);
    return needs;
  }
  // Each level of a scan reads one copy of the prefixes and writes another.
  const Scanner& scanner = stage.elements.scan->scanner;
  needs.pre_buffers += std::exchange(needs.post_buffers, 0) +
                       2 * ceil_div(total_bytes(scanner.monoid.dtypes(), kLeastWidthBytes), needs.width_bytes);
  needs.carry_bytes = total_bytes(scanner.carry_dtypes(), kLeastWidthBytes);
  return needs;
}

/// The length of a scan's block, if that is not the solver's to choose: as forced, or the whole axis if that fits.
int64_t fixed_block_length(const Problem& problem, const Platform& platform, const DeviceNeeds& needs,
                           const Advice& advice) {
  const int64_t granule = ceil_div(platform.block_bytes, needs.item_bytes);
  const bool is_run_last = problem.order.run_axis == problem.layout.rank() - 1;
  const int64_t columns = is_run_last ? 1 : granule;
  const int64_t length = problem.layout.axes[problem.order.run_axis].extent;
  const BlockBudget budget{ceil_align(length, granule / columns), columns * needs.pre_buffers * needs.width_bytes,
                           platform.local_bytes, granule / columns,
                           ceil_align(columns * needs.carry_bytes, platform.block_bytes)};
  if (advice.block_length)
    return std::min(budget.checked(*advice.block_length < length ? *advice.block_length : budget.axis_length), length);
  return is_run_last && budget.longest() >= length ? length : 0;
}

}  // namespace

Tiling tile_for_device(const Problem& problem, const Platform& platform, const Advice& advice) {
  const auto& [stage, layout, order] = problem;
  if (layout.emptiness != Emptiness::None) {
    Tiling empty = tile_empty(problem, platform);
    if (empty.local_bytes() <= platform.local_bytes) return empty;
    fail<NoRoom>("the smallest tile needs {} bytes of local memory, and platform '{}' has {}", empty.local_bytes(),
                 platform.name, platform.local_bytes);
  }
  if (layout.rank() > kMaxPatternRank) {
    fail<ValueError>("the pattern {} has {} axes, and platform '{}' takes at most {}", layout.pattern(), layout.rank(),
                     platform.name, kMaxPatternRank);
  }

  const std::vector<int64_t> extents = extents_of(layout);
  const DeviceNeeds needs = needs_of(problem, platform);
  // What is set aside is for a state of one scalar.
  const int64_t set_aside = platform.tree_bytes > 0 ? platform.tree_bytes : platform.local_bytes / 16;
  const int64_t tree_bytes =
      std::min(set_aside * (needs.state_bytes / kLeastWidthBytes), std::max(set_aside, platform.local_bytes / 4));
  const DeviceLimits limits{platform.cores,       platform.local_bytes,      tree_bytes,
                            platform.block_bytes, platform.cache_line_bytes, platform.vector_bytes,
                            platform.max_bursts};
  const DeviceModel model(extents.data(), static_cast<int>(layout.rank()), limits, needs,
                          stage->is_scan() ? static_cast<int>(order.run_axis) : 0,
                          stage->is_scan() ? fixed_block_length(problem, platform, needs, advice) : 0);
  Solution solution = solve(model, advice);
  const solver::Point tile = solution.point;
  if (platform.max_bursts > 0 && tile[static_cast<int>(layout.rank()) - 2] > platform.max_bursts) {
    fail<NoRoom>("a block of {} rows is more than the {} that platform '{}' copies at once",
                 tile[static_cast<int>(layout.rank()) - 2], platform.max_bursts, platform.name);
  }
  if (!model.fits(tile)) {
    fail<NoRoom>("the smallest tile needs {} bytes of buffers and {} of cache tree, and platform '{}' has {} in all",
                 model.buffer_bytes(tile), model.limits().tree_bytes, platform.name, limits.local_bytes);
  }

  const TilingData data = model.describe(tile);
  return {.key = {.is_group = data.r_group_cnt > 0},
          .data = data,
          .local = {{"elements", needs.pre_buffers * data.pre_buf_size},
                    {stage->is_map() ? "elements" : "outputs", needs.post_buffers * data.post_buf_size},
                    {"carries", model.carry_bytes(tile)},
                    {"cache tree", data.cache_buf_ub_size}},
          .workspace_bytes = data.r_group_cnt * data.a_total * needs.state_bytes,
          .block_length = stage->is_scan() ? tile[static_cast<int>(order.run_axis)] : 0,
          .solution = std::move(solution)};
}

}  // namespace tilefold

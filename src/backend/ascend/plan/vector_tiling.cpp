#include "backend/ascend/plan/vector_tiling.h"

#include <algorithm>
#include <memory>

#include "support/arithmetic.h"
#include "support/fail.h"

namespace tilefold {
namespace {

static_assert(kMaxSpaceAxes == kMaxRank);

// NOLINTBEGIN(modernize-avoid-c-arrays): the planner is freestanding.
/// Owns the extents and strides that a stage's Pattern points to. Symbols take the values of their hints.
class StageSpace {
 public:
  explicit StageSpace(const VectorStage& stage)
      : stage_(stage),
        shape_(stage.shape.hints()),
        strides_(std::make_unique<int64_t[][kMaxSpaceAxes]>(stage.operands.size())) {
    for (size_t i = 0; i < stage.operands.size(); ++i)
      std::ranges::copy(stage.operands[i].strides.hints(), strides_[i]);
  }

  Pattern pattern(const StageNeeds& needs) const {
    return pattern_for(
        {static_cast<int>(shape_.size()), shape_.data(), static_cast<uint32_t>(stage_.reduced.to_ulong()),
         static_cast<int>(stage_.operands.size()), strides_.get()},
        needs);
  }

 private:
  const VectorStage& stage_;
  Dims shape_;
  std::unique_ptr<int64_t[][kMaxSpaceAxes]> strides_;
};
// NOLINTEND(modernize-avoid-c-arrays)

Layout layout_of(const Pattern& pattern) {
  Layout layout{.output_count = pattern.has_no_outputs ? 0 : 1};
  for (int axis = 0; axis < pattern.rank; ++axis) {
    const int64_t extent = pattern.axes[axis].extent;
    layout.axes.push_back({extent, {pattern.space.operand_count > 0 ? pattern.stride(0, axis) : 0}});
    if (!Layout::is_reduced(axis)) layout.output_count *= extent;
  }
  return layout;
}

VectorTiling try_binding(const VectorStage& stage, const CustomLoop& custom, const DeviceLimits& limits) {
  const Dims shape = stage.shape.hints();
  const StridedSpace space{static_cast<int>(shape.size()), shape.data(),
                           static_cast<uint32_t>(stage.reduced.to_ulong())};
  const BindingNeeds needs = stage.binding_needs(custom);
  const StagePlan plan = BindingPlanner(space, needs, limits).plan();
  return {{}, {.key = {}, .data = plan.data, .local = {{"elements", plan.element_bytes}}}, plan};
}

}  // namespace

DeviceLimits limits_of(const Platform& platform) {
  return {platform.cores,
          platform.local_bytes,
          platform.tree_bytes > 0 ? platform.tree_bytes : platform.local_bytes / 16,
          platform.block_bytes,
          platform.cache_line_bytes,
          platform.vector_bytes,
          platform.max_bursts,
          platform.sub_blocks};
}

int64_t pattern_rank(const VectorStage& stage) {
  if (stage.is<CustomLoop>()) return stage.shape.size();
  const StageSpace space(stage);
  StageNeeds needs = stage.needs();
  const int turned = space.pattern(needs).rank;
  needs.can_transpose = false;
  return std::max(turned, space.pattern(needs).rank);
}

VectorTiling try_tiling(const VectorStage& stage, const Platform& platform, std::optional<int64_t> block_length) {
  if (const auto* custom = stage.as<CustomLoop>()) return try_binding(stage, *custom, limits_of(platform));
  const StageSpace space(stage);
  const StageNeeds needs = stage.needs();
  const DeviceLimits limits = limits_of(platform);
  const Pattern pattern = space.pattern(needs);
  const StagePlan plan = StagePlanner(pattern, needs, limits, block_length.value_or(0)).plan();

  const TilingData& data = plan.data;
  const Tiling tiling{.key = {data.r_group_count > 0, pattern.has_no_elements},
                      .data = data,
                      .local = {{"elements", plan.element_bytes},
                                {"outputs", plan.output_bytes},
                                {"cache tree", data.tree_buffer_bytes}},
                      .workspace_bytes = plan.workspace_bytes,
                      .block_length = plan.block_length,
                      .solution = {.point = {}, .is_reordered = plan.is_reordered}};
  return {layout_of(pattern), tiling, plan};
}

VectorTiling tile_stage(const VectorStage& stage, const Platform& platform, std::optional<int64_t> block_length) {
  VectorTiling tiled = try_tiling(stage, platform, block_length);
  const auto& [layout, tiling, plan] = tiled;
  if (plan.outcome == StagePlan::Outcome::TooManyAxes) {
    fail<ValueError>("the pattern {} has {} axes, and platform '{}' takes at most {}", layout.pattern(), layout.rank(),
                     platform.name, kMaxPatternAxes);
  }
  if (plan.outcome == StagePlan::Outcome::Planned) return tiled;

  const int64_t needed = tiling.local_bytes() + platform.vector_bytes;
  if (const auto* custom = stage.as<CustomLoop>(); custom != nullptr && custom->call.runs_whole()) {
    fail<NoRoom>("{} runs whole, since {}; that needs {} bytes of local memory, and platform '{}' has {}", stage.name,
                 custom->call.fallback_reason, needed, platform.name, platform.local_bytes);
  }
  if (!stage.is<ScanLoop>() || !block_length) {
    fail<NoRoom>("the smallest tile needs {} bytes of local memory, and platform '{}' has {}", needed, platform.name,
                 platform.local_bytes);
  }
  if (needed <= platform.local_bytes) {
    fail<NoRoom>("a block of {} rows is more than the {} that platform '{}' copies at once", tiling.block_length,
                 platform.max_bursts, platform.name);
  }
  fail<NoRoom>("a block of {} elements needs {} bytes of local memory, and {} are available", tiling.block_length,
               needed, platform.local_bytes);
}

}  // namespace tilefold

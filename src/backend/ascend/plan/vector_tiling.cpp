#include "backend/ascend/plan/vector_tiling.h"

#include <algorithm>
#include <memory>

#include "backend/ascend/plan/device_feed.h"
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

  StridedSpace axes() const {
    return {static_cast<int>(shape_.size()), shape_.data(), static_cast<uint32_t>(stage_.reduced.to_ulong()),
            static_cast<int>(stage_.operands.size()), strides_.get()};
  }
  Pattern pattern(const StageNeeds& needs) const { return pattern_for(axes(), needs); }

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

VectorTiling tiling_of(const Pattern& pattern, const StagePlan& plan) {
  const Tiling tiling{.key = {plan.data.r_group_count > 0, pattern.has_no_elements},
                      .data = plan.data,
                      .local = {{"elements", plan.element_bytes},
                                {"outputs", plan.output_bytes},
                                {"cache tree", plan.data.tree_buffer_bytes}},
                      .workspace_bytes = plan.workspace_bytes,
                      .block_length = plan.block_length};
  return {layout_of(pattern), tiling, plan};
}

}  // namespace

DeviceLimits limits_of(const Platform& platform) {
  const DeviceLimits limits = {platform.cores,
                               platform.local_bytes - (platform.has_registers ? 0 : kHiddenBytes),
                               platform.tree_bytes > 0 ? platform.tree_bytes : platform.local_bytes / 16,
                               platform.block_bytes,
                               platform.cache_line_bytes,
                               platform.vector_bytes,
                               platform.max_bursts,
                               platform.sub_blocks};
  return platform.has_registers ? limits : without_registers(limits);
}

int64_t pattern_rank(const VectorStage& stage) {
  if (stage.is<CustomLoop>()) return stage.shape.size();
  if (stage.is<ProductLoop>()) return 0;
  const StageSpace space(stage);
  StageNeeds needs = stage.needs();
  const int turned = space.pattern(needs).rank;
  needs.can_transpose = false;
  return std::max(turned, space.pattern(needs).rank);
}

VectorTiling tile_stage(const VectorStage& stage, const DeviceLimits& limits, std::optional<int64_t> block_length,
                        VectorTiling* feeder) {
  const StageSpace space(stage);
  const StridedSpace axes = space.axes();
  const int fed = stage.fed_operand.value_or(0);
  if (stage.is<ProductLoop>()) {
    const ProductPlan product = ProductPlanner(axes, stage.product_needs(), limits).plan();
    return {{}, {}, product.stage, product};
  }
  if (const auto* custom = stage.as<CustomLoop>()) {
    const BindingNeeds needs = stage.binding_needs(*custom);
    const StagePlan plan = feeder != nullptr ? Feeder(feeder->product, limits).plan(axes, needs, fed)
                                             : BindingPlanner(axes, needs, limits).plan();
    return {{}, {.key = {}, .data = plan.data, .local = {{"elements", plan.element_bytes}}}, plan};
  }
  const StageNeeds needs = stage.needs();
  const Pattern pattern = space.pattern(needs);
  const PlanWishes wishes{block_length.value_or(0)};
  return tiling_of(pattern, feeder != nullptr ? Feeder(feeder->product, limits).plan(pattern, needs, fed, wishes)
                                              : StagePlanner(pattern, needs, limits, wishes).plan());
}

VectorTiling tile_triangular(const VectorStage& scan, const DeviceLimits& limits) {
  const StageSpace space(scan);
  const StageNeeds needs = scan.needs();
  const Pattern pattern = space.pattern(needs);
  ProductPlan product;
  VectorTiling tiled = tiling_of(pattern, plan_triangular(pattern, needs, limits, product));
  tiled.product = product;
  return tiled;
}

void check_fits(const VectorStage& stage, const VectorTiling& tiled, const Platform& platform,
                std::optional<int64_t> block_length) {
  const auto& [layout, tiling, plan, product] = tiled;
  if (plan.outcome == StagePlan::Outcome::TooManyAxes) {
    fail<ValueError>("the pattern {} has {} axes, and platform '{}' takes at most {}", layout.pattern(), layout.rank(),
                     platform.name, kMaxPatternAxes);
  }
  if (plan.outcome == StagePlan::Outcome::Planned) return;

  const int64_t needed =
      tiling.local_bytes() + platform.vector_bytes + platform.local_bytes - limits_of(platform).local_bytes;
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

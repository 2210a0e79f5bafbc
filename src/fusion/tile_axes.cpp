#include "fusion/tile_axes.h"

#include <algorithm>

#include "shape/canonical.h"

namespace tilefold {
namespace {

/// Whether index i of the axis reads only slab i of the buffer, whatever the other indices are. A slab is one stride
/// of the axis long, and the slabs repeat with a period of the whole axis.
bool keeps_to_its_slab(const Stage& stage, const Operand& operand, int64_t axis) {
  const Extents shape = stage.extents();
  const Extent slab = operand.stride(axis);
  const Extent period = slab * shape[axis];
  Extent lowest = operand.offset() % period;
  Extent highest = lowest;
  for (int64_t other = 0; other < shape.size(); ++other) {
    const Extent stride = operand.stride(other);
    if (other != axis && stride % period != 0) (stride.hint() < 0 ? lowest : highest) += stride * (shape[other] - 1);
  }
  return lowest.is_never_negative() && (slab - 1 - highest).is_never_negative();
}

bool keeps_index(std::span<const Stage> stages, const Link& link, const TileAxis& a, const TileAxis& b) {
  const auto axis_in = [&](int stage) { return (a.in_stage.contains(stage) ? a : b).in_stage.at(stage); };
  const Operand& from = stages[link.from.stage].operands[link.from.operand];
  const Operand& to = stages[link.to.stage].operands[link.to.operand];
  const Extent stride = from.stride(axis_in(link.from.stage));
  if (stride == 0 || stride != to.stride(axis_in(link.to.stage))) return false;
  if (!from.is_output || to.is_output) return true;
  // A region of a map writes only a part of its buffer, which need not start at the first slab.
  return (!stages[link.from.stage].is_map() ||
          keeps_to_its_slab(stages[link.from.stage], from, axis_in(link.from.stage))) &&
         keeps_to_its_slab(stages[link.to.stage], to, axis_in(link.to.stage));
}

bool continues(std::span<const Stage> stages, const TileAxis& outer, const TileAxis& inner) {
  return std::ranges::all_of(outer.in_stage, [&](const auto& entry) {
    // A custom operation's body sees the axes of its signature separately, so only batch axes may merge.
    const auto* custom = stages[entry.first].template as<CustomStage>();
    if (custom && entry.second >= custom->use->batch_rank) return false;
    return std::ranges::all_of(stages[entry.first].operands, [&](const Operand& operand) {
      return operand.stride(entry.second) == operand.stride(inner.in_stage.at(entry.first)) * inner.extent;
    });
  });
}

Dims order_of_tile_axes(std::span<const Stage> stages, const TileAxes& axes) {
  Dims extents;
  std::map<std::pair<int, size_t>, Dims> by_operand;
  for (const TileAxis& axis : axes) {
    extents.push_back(axis.extent.hint());
    for (const auto& [stage, number] : axis.in_stage) {
      const std::vector<Operand>& operands = stages[stage].operands;
      for (size_t i = 0; i < operands.size(); ++i) by_operand[{stage, i}].push_back(operands[i].stride_bytes[number]);
    }
  }
  std::vector<Dims> strides;
  strides.reserve(by_operand.size());
  for (const auto& entry : by_operand) strides.push_back(entry.second);
  return memory_order(extents, strides);
}

void resize_axis(Stage& stage, int64_t axis, const Extent& extent) {
  Extents shape = stage.extents();
  shape[axis] = extent;
  stage.set_extents(shape);
}

}  // namespace

TileAxes own_tile_axes(std::span<const Stage> stages, int stage) {
  const Extents shape = stages[stage].extents();
  TileAxes axes;
  for (int64_t axis = 0; axis < shape.size() && !stages[stage].runs_whole(); ++axis) {
    if (!stages[stage].reduced[axis] && shape[axis].hint() > 1) axes.push_back({shape[axis], {{stage, axis}}});
  }
  return axes;
}

TileAxes common_tile_axes(std::span<const Stage> stages, const TileAxes& a, const TileAxes& b,
                          std::span<const Link> links) {
  TileAxes unmatched = b;
  TileAxes common;
  for (const TileAxis& axis : a) {
    const auto match = std::ranges::find_if(unmatched, [&](const TileAxis& other) {
      return other.extent == axis.extent &&
             std::ranges::all_of(links, [&](const Link& link) { return keeps_index(stages, link, axis, other); });
    });
    if (match == unmatched.end()) continue;
    common.emplace_back(axis).in_stage.merge(match->in_stage);
    unmatched.erase(match);
  }
  return common;
}

Dims settle_tile_axes(std::span<Stage> stages, TileAxes axes) {
  TileAxes settled;
  for (const int64_t index : order_of_tile_axes(stages, axes)) {
    TileAxis& axis = axes[index];
    if (!settled.empty() && continues(stages, settled.back(), axis)) {
      axis.extent *= settled.back().extent;
      for (const auto& [stage, number] : settled.back().in_stage) resize_axis(stages[stage], number, 1);
      settled.pop_back();
    }
    settled.push_back(axis);
  }
  Dims extents;
  for (const TileAxis& axis : settled) {
    extents.push_back(axis.extent.hint());
    for (const auto& [stage, number] : axis.in_stage) {
      resize_axis(stages[stage], number, axis.extent);
      stages[stage].tile_axes.push_back(number);
    }
  }
  return extents;
}

}  // namespace tilefold

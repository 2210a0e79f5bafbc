#include "backend/cuda/plan/stage.h"

#include <algorithm>
#include <cstdlib>

#include "kernel/problem.h"
#include "support/arithmetic.h"
#include "support/fail.h"
#include "support/sequence.h"

namespace tilefold {
namespace {

/// A thread that goes down columns holds a state for each lane. This bounds their total size.
constexpr int64_t kMaxTrackBytes = 64;

/// A shorter row would be mostly its two ends.
constexpr int64_t kMinPeeledVectors = 16;
/// Along a shorter axis, neighbours share their sectors anyway.
constexpr int64_t kMinCrossExtent = 8;
/// The elements in the square of a crosswise map's thread.
constexpr int64_t kMaxCrossElements = 64;

Axis motionless_axis(int64_t extent, size_t operands) { return {extent, std::vector<int64_t>(operands), 0}; }

}  // namespace

GpuStage::GpuStage(std::shared_ptr<const Stage> source, int64_t chunk)
    : stage(std::move(source)), operands(stage->operands), chunk_(chunk), last_chunk_(chunk) {
  if (stage->is<CustomStage>()) {
    keep_own_axes(space_for(chunk).shape);
  } else {
    make_axes_canonical(space_for(chunk));
  }
  choose_accesses();
}

void GpuStage::choose_accesses() {
  best_access_.clear();
  for (int64_t i = 0; i < std::ssize(operands); ++i) best_access_.push_back(access_by_strides(i));
}

GpuStage GpuStage::with_stage(std::shared_ptr<const Stage> other, std::vector<int64_t> chosen) const {
  GpuStage part = *this;
  part.stage = std::move(other);
  if (is_peeled()) {
    part.phase = std::ssize(chosen);
    chosen.push_back(phase);
  }
  const auto pick = [&]<class T>(std::vector<T>& all) {
    std::vector<T> picked(chosen.size());
    std::ranges::transform(chosen, picked.begin(), [&](int64_t i) { return all[i]; });
    all = std::move(picked);
  };
  pick(part.operands);
  for (std::vector<Axis>* axes : {&part.kept, &part.reduced, &part.tiles}) {
    for (Axis& axis : *axes) pick(axis.stride_bytes);
  }
  for (auto& entry : part.open_axes_) pick(entry.second.strides);
  part.choose_accesses();
  return part;
}

void GpuStage::keep_own_axes(const Dims& extents) {
  for (int64_t axis = 0; axis < extents.size(); ++axis) {
    Axis& own = kept.emplace_back(Axis{extents[axis]});
    for (const Operand& operand : operands) own.stride_bytes.push_back(operand.stride_bytes[axis]);
  }
  if (chunk_ > 1) cut_axis = stage->tile_axes[stage->tile_axes.size() - 1];
  if (kept.empty()) kept.push_back(motionless_axis(1, operands.size()));
  reduced = {motionless_axis(1, operands.size())};
}

void GpuStage::make_axes_canonical(const Space& space) {
  layout = canonicalize(space);
  has_results = layout.emptiness == Emptiness::None || (layout.emptiness == Emptiness::EmptyR && stage->has_folds());
  // Even with no groups, a scatter has labels to refuse.
  if (!slots.empty())
    has_results = checked_product(stage->outputs_shape()) > 0 || (stage->is<ScatterStage>() && !stage->is_empty());
  sort_axes();
  if (has_symbols(*stage)) find_open_axes(space);
  if (layout.emptiness == Emptiness::EmptyR) {
    kept = layout.output_axes;
    for (Axis& axis : kept) axis.stride_bytes.resize(operands.size());
    reduced = {motionless_axis(0, operands.size())};
    runs_along_rows = false;
  }
  if (stage->is_map() && stage->reduced.none() && chunk_ == 0 && has_results) find_cross_axis();
  if (slots.empty()) choose_lanes();
}

GpuStage::OpenAxis GpuStage::open_axis(int64_t source, const std::vector<int64_t>& hints) const {
  const Extents shape = stage->extents();
  OpenAxis axis{shape[source], {}};
  // A stride that is 0 in the space belongs to the other sweep.
  for (size_t i = 0; i < stage->operands.size(); ++i)
    axis.strides.push_back(hints[i] == 0 ? 0 : operands[i].stride(source));
  Extent position = 1;
  for (const int64_t later : list_of(stage->reduced >> (source + 1))) position *= shape[source + 1 + later];
  if (stage->reads_position()) axis.strides.push_back(hints.back() == 0 ? 0 : position);
  return axis;
}

void GpuStage::find_open_axes(const Space& space) {
  if (layout.emptiness != Emptiness::None) throw ValueError("an empty stage has no open extents");
  const Dims order =
      sweep_order(space.shape, space.element_strides, space.keeps_reduced_order ? space.reduced : AxisSet());
  for (const Axis& axis : concat(kept, reduced)) {
    if (axis.source < 0) continue;
    OpenAxis& merged = open_axes_[axis.source] = open_axis(axis.source, axis.stride_bytes);
    for (const auto* next = std::ranges::find(order, axis.source) + 1; merged.extent.hint() < axis.extent; ++next) {
      if (space.shape[*next] == 1) continue;
      const OpenAxis inner = open_axis(*next, axis.stride_bytes);
      const auto spans = [&](const Extent& outer, const Extent& own) { return outer == own * inner.extent; };
      if (!std::ranges::equal(merged.strides, inner.strides, spans))
        throw ValueError("two axes follow on from each other only for some extents");
      merged = {merged.extent * inner.extent, inner.strides};
    }
  }
  for (Axis& axis : slots) {
    if (axis.source < 0) continue;
    // The slots lie along a reduced axis, so they need keys of their own.
    OpenAxis own{axis.extent, open_axis(axis.source, axis.stride_bytes).strides};
    open_axes_[axis.source += stage->shape.size()] = std::move(own);
  }
}

Extent GpuStage::extent_of(const Axis& axis) const {
  const auto open = open_axes_.find(axis.source);
  return open == open_axes_.end() ? axis.extent : open->second.extent;
}

Extent GpuStage::stride_of(const Axis& axis, int64_t operand) const {
  const auto open = open_axes_.find(axis.source);
  return open == open_axes_.end() ? axis.stride_bytes[operand] : open->second.strides[operand];
}

bool GpuStage::has_open_length() const {
  return !std::ranges::all_of(reduced, [&](const Axis& axis) { return extent_of(axis).is_number(); });
}

bool GpuStage::is_dense_along(const Axis& axis, int64_t operand) const {
  return !operands[operand].is_index() && std::abs(axis.stride_bytes[operand]) == bytes_of(operands[operand].dtype);
}

void GpuStage::find_cross_axis() {
  for (int64_t i = 0; i < std::ssize(operands) && kept.back().extent >= kMinCrossExtent; ++i) {
    if (is_dense_along(kept.back(), i) || kept.back().stride_bytes[i] == 0) continue;
    const auto cross = std::ranges::find_if(kept, [&](const Axis& axis) { return is_dense_along(axis, i); });
    if (cross == kept.end() || cross->extent < kMinCrossExtent) continue;
    // Part of a sector costs more to store than to load.
    if (operands[i].is_output) std::swap(*cross, kept.back());
    reduced = {*cross};
    kept.erase(cross);
    int64_t widest = 2;
    for (int64_t other = 0; other < std::ssize(operands); ++other) {
      if (is_dense_along(reduced[0], other)) widest = std::max(widest, bytes_of(operands[other].dtype));
    }
    cross_steps = kGpuVectorBytes / widest;
    return;
  }
}

Space GpuStage::space_for(int64_t chunk) {
  Space space{.shape = stage->shape,
              .reduced = stage->reduced,
              .tracks_position = stage->reads_position(),
              .keeps_reduced_order = !stage->is_commutative()};
  Dims tile;
  for (int64_t i = 0; chunk > 0 && i < stage->tile_axes.size(); ++i) {
    const int64_t axis = stage->tile_axes[i];
    tile.push_back(space.shape[axis] = i + 1 == stage->tile_axes.size() ? chunk : 1);
    space.tiled.set(axis);
    Axis& along = tiles.emplace_back(Axis{ceil_div(stage->shape[axis], tile[i])});
    for (const Operand& operand : operands)
      along.stride_bytes.push_back(operand.is_local ? 0 : operand.stride_bytes[axis] * tile[i]);
    last_chunk_ = stage->shape[axis] - (along.extent - 1) * tile[i];
  }
  for (Operand& operand : operands) {
    const Operand whole = operand;
    operand.is_local = operand.is_local && chunk > 0;
    if (operand.is_local) operand.offset_bytes = within_tile(*stage, whole, tile, whole.offset_bytes);
    for (int64_t axis = 0; operand.is_local && axis < space.shape.size(); ++axis)
      operand.stride_bytes[axis] = within_tile(*stage, whole, tile, whole.stride_bytes[axis]);
    space.element_strides.push_back(operand.stride_bytes);
  }
  if (stage->is<ScatterStage>() || stage->is<SortStage>()) find_slots(space);
  space.output_strides = space.element_strides;
  if (space.tracks_position) operands.push_back({Operand::kIndex, DType::Int64});
  if (tiles.empty()) tiles.push_back(motionless_axis(1, 0));
  for (Axis& along : tiles) along.stride_bytes.resize(operands.size());
  return space;
}

void GpuStage::find_slots(Space& space) {
  const bool has_levels = stage->is<SortStage>();
  const Dims folded = list_of(AxisSet(stage->reduced).set(0, stage->reduced[0] && !has_levels));
  slots = {{.extent = has_levels ? std::exchange(space.shape[0], 1) : 1, .source = has_levels ? 0 : -1},
           {.extent = stage->outputs_shape()[folded[0]], .source = folded[0]}};
  for (int64_t i = 0; i < std::ssize(operands); ++i) {
    Dims& strides = space.element_strides[i];
    slots[0].stride_bytes.push_back(has_levels ? strides[0] : 0);
    slots[1].stride_bytes.push_back(stage->outputs.touches(i) ? strides[folded[0]] : 0);
    for (const int64_t axis : folded) strides[axis] = stage->elements.loads(i) ? strides[axis] : 0;
  }
  space.keeps_reduced_order = space.keeps_reduced_order || has_levels;
}

void GpuStage::sort_axes() {
  for (int64_t i = 0; i < layout.rank(); ++i) {
    Axis axis = layout.axes[i];
    if (axis.extent == 1) continue;
    if (axis.stride_bytes.size() < operands.size()) axis.stride_bytes.push_back(axis.position_stride);
    runs_along_rows = Layout::is_reduced(i);
    if (chunk_ > 1 && !runs_along_rows && std::ranges::count(stage->tile_axes, axis.source) > 0)
      cut_axis = std::ssize(kept);
    (runs_along_rows ? reduced : kept).push_back(std::move(axis));
  }
  if (kept.empty()) kept.push_back(motionless_axis(1, operands.size()));
  if (reduced.empty()) reduced.push_back(motionless_axis(1, operands.size()));
}

void GpuStage::choose_lanes() {
  const Axis& along = vector_axis();
  int64_t widest = 0;
  int64_t lead = -1;
  for (int64_t i = std::ssize(operands); i-- > 0;) {
    if (!is_per_element(i) || !is_dense_along(along, i)) continue;
    widest = std::max(widest, bytes_of(operands[i].dtype));
    lead = i;
  }
  if (lead < 0 || along.extent == 0) return;
  lanes = std::min(kGpuVectorBytes / widest, floor_power_of_two(along.extent));
  if (is_crosswise()) lanes = std::min(lanes, kMaxCrossElements / cross_steps);
  const int64_t aligned_lanes = stride_alignment(lead) / bytes_of(operands[lead].dtype);
  // Down columns, each lane must stay in its column.
  const bool may_peel = (runs_along_rows || (stage->reduced.none() && !is_crosswise())) && chunk_ == 0 &&
                        aligned_lanes > 0 && along.stride_bytes[lead] > 0 && along.extent >= kMinPeeledVectors * lanes;
  if (aligned_lanes < lanes && may_peel) return peel(lead);
  // Otherwise single elements coalesce better than vectors that are taken apart.
  lanes = std::clamp<int64_t>(aligned_lanes, 1, lanes);
  if (!stage->is_map()) limit_tracks(struct_bytes(state_dtypes()));
}

void GpuStage::limit_tracks(int64_t state_bytes) {
  if (runs_along_rows) return;
  lanes = std::clamp<int64_t>(floor_power_of_two(kMaxTrackBytes / std::max<int64_t>(state_bytes, 4)), 1, lanes);
}

void GpuStage::peel(int64_t lead) {
  phase = std::ssize(operands);
  for (std::vector<Axis>* axes : {&kept, &reduced, &tiles}) {
    for (Axis& axis : *axes) axis.stride_bytes.push_back(axis.stride_bytes[lead] / bytes_of(operands[lead].dtype));
  }
  for (auto& entry : open_axes_) {
    std::vector<Extent>& strides = entry.second.strides;
    strides.push_back(strides[lead] / bytes_of(operands[lead].dtype));
  }
  operands.push_back({Operand::kIndex, DType::Int64});
}

int64_t GpuStage::steps_along(const Axis& axis) const {
  return &axis == &vector_axis() ? ceil_div(axis.extent + (is_peeled() ? lanes - 1 : 0), lanes) : axis.extent;
}

int64_t GpuStage::points_of(const std::vector<Axis>& axes) const {
  int64_t points = 1;
  for (const Axis& axis : axes) points = checked_mul(points, steps_along(axis));
  return points;
}

bool GpuStage::is_per_element(int64_t operand) const { return !stage->has_folds() || !stage->outputs.touches(operand); }

int64_t GpuStage::last_extent(const Axis& axis) const {
  return cut_axis >= 0 && &axis == &kept[cut_axis] ? axis.extent / chunk_ * last_chunk_ : axis.extent;
}

bool GpuStage::is_ragged() const {
  return is_peeled() || vector_axis().extent % lanes != 0 || last_extent(vector_axis()) % lanes != 0;
}

bool GpuStage::needs_wide_indices() const {
  if (is_unbounded) return true;
  if (std::max({kept_points(), reduced_points(), points_of(tiles), slot_points(), vector_axis().extent}) >
      kMaxNarrowPoints)
    return true;
  for (size_t i = 0; i < operands.size(); ++i) {
    double reach = 0;
    for (const Axis& axis : concat(kept, reduced, tiles, slots))
      reach += std::abs(static_cast<double>(axis.stride_bytes[i])) * static_cast<double>(axis.extent - 1);
    if (reach > static_cast<double>(kMaxNarrowBytes)) return true;
  }
  return false;
}

int64_t GpuStage::stride_alignment(int64_t operand) const {
  int64_t bits = kGpuVectorBytes;
  for (const std::vector<Axis>* axes : {&kept, &reduced, &tiles, &slots}) {
    for (const Axis& axis : *axes) bits |= &axis == &vector_axis() || axis.extent == 1 ? 0 : axis.stride_bytes[operand];
  }
  return bits & -bits;
}

bool GpuStage::is_in_phase(int64_t operand) const {
  const int64_t bytes = bytes_of(operands[operand].dtype);
  return std::ranges::all_of(concat(kept, reduced), [&](const Axis& axis) {
    return (axis.stride_bytes[operand] / bytes - axis.stride_bytes[phase]) % lanes == 0;
  });
}

bool GpuStage::can_load_crosswise(int64_t operand) const {
  const int64_t bytes = bytes_of(operands[operand].dtype);
  return is_crosswise() && !operands[operand].is_output && reduced[0].stride_bytes[operand] == bytes &&
         reduced[0].extent % cross_steps == 0 && std::ranges::all_of(kept, [&](const Axis& axis) {
           return axis.stride_bytes[operand] % (cross_steps * bytes) == 0;
         });
}

Access GpuStage::access_by_strides(int64_t operand) const {
  const int64_t bytes = bytes_of(operands[operand].dtype);
  const int64_t lane_stride = vector_axis().stride_bytes[operand];
  if (operands[operand].is_index()) return Access::Index;
  if (operands[operand].byte_swapped) return Access::Swapped;
  if (stride_alignment(operand) < bytes || lane_stride % bytes != 0) return Access::Bytes;
  if (lane_stride != 0 && can_load_crosswise(operand)) return Access::Crosswise;
  if (lanes_of(operand) == 1) return Access::Strided;
  if (lane_stride == 0) return Access::Same;
  if (is_peeled()) return lane_stride == bytes && is_in_phase(operand) ? Access::Dense : Access::Strided;
  if (std::abs(lane_stride) != bytes || stride_alignment(operand) < std::min(lanes * bytes, kGpuVectorBytes))
    return Access::Strided;
  return lane_stride > 0 ? Access::Dense : Access::Reversed;
}

Access GpuStage::access(int64_t operand, int64_t address) const {
  const Access best = best_access_[operand];
  const int64_t bytes = bytes_of(operands[operand].dtype);
  if (best == Access::Index || best == Access::Swapped) return best;
  if (address % bytes != 0) return Access::Bytes;
  if (best == Access::Crosswise) return address % (cross_steps * bytes) == 0 ? best : Access::Strided;
  if (best != Access::Dense && best != Access::Reversed) return best;
  const int64_t edge = best == Access::Dense ? address : address + bytes;
  return edge % std::min(lanes * bytes, kGpuVectorBytes) == 0 ? best : Access::Strided;
}

std::vector<DType> GpuStage::state_dtypes() const {
  return stage->has_scan() ? stage->scan().scanner.monoid.dtypes() : stage->state_dtypes();
}

bool has_symbols(const Stage& stage) {
  const auto is_open = [](const Operand& x) { return x.symbolic_offset || !x.symbolic_strides.empty(); };
  return !stage.symbolic_shape.empty() || std::ranges::any_of(stage.operands, is_open);
}

int64_t struct_bytes(const std::vector<DType>& dtypes) {
  int64_t end = 0;
  int64_t alignment = 1;
  for (const DType dtype : dtypes) {
    end = ceil_align(end, bytes_of(dtype)) + bytes_of(dtype);
    alignment = std::max(alignment, bytes_of(dtype));
  }
  return ceil_align(end, alignment);
}

}  // namespace tilefold

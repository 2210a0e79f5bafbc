#include "fusion/regions.h"

#include <algorithm>
#include <limits>

#include "support/arithmetic.h"

namespace tilefold {
namespace {

/// The steps t, from 0 up to `count`, for which `first + t * step` lies in [begin, end).
Region::Range steps_between(int64_t first, int64_t step, int64_t count, int64_t begin, int64_t end) {
  if (step < 0) return steps_between(-first, -step, count, 1 - end, 1 - begin);
  const auto steps_to = [&](int64_t bound) {
    return std::min(ceil_div(std::max<int64_t>(bound - first, 0), step), count);
  };
  return {steps_to(begin), steps_to(end)};
}

}  // namespace

bool Region::contains(const Region& other) const {
  return std::ranges::all_of(ranges, [&](const auto& entry) {
    const auto own = other.ranges.find(entry.first);
    const int64_t begin = own == other.ranges.end() ? 0 : own->second.begin;
    return entry.second.begin <= begin && begin < entry.second.end;
  });
}

void Region::extend_to(const Region& other) {
  std::erase_if(ranges, [&](const auto& entry) { return !other.ranges.contains(entry.first); });
  for (auto& [axis, range] : ranges)
    range = {std::min(range.begin, other.ranges.at(axis).begin), std::max(range.end, other.ranges.at(axis).end)};
}

Extents Region::shape_in(Extents space) const {
  for (const auto& [axis, range] : ranges) space[axis] = range.end - range.begin;
  return space;
}

IndexingMap Region::from_start(IndexingMap map) const {
  for (const auto& [axis, range] : ranges) map = map.advanced(axis, range.begin);
  return map;
}

IndexingMap Region::from_origin(IndexingMap map) const {
  for (const auto& [axis, range] : ranges) map = map.advanced(axis, -range.begin);
  return map;
}

Operand Region::part_of(Operand operand) const {
  if (ranges.empty()) return operand;
  Extent offset = operand.offset();
  Extents strides = operand.strides();
  for (const auto& [axis, range] : ranges) {
    offset += strides[axis] * range.begin;
    if (range.end == range.begin + 1) strides[axis] = 0;
  }
  operand.set_layout(offset, strides);
  return operand;
}

void Cuts::add(const Region& region, const Extents& space) {
  for (const auto& [axis, range] : region.ranges) {
    if (range.begin > 0) by_axis_[axis].insert(range.begin);
    if (range.end < space[axis].hint()) by_axis_[axis].insert(range.end);
  }
}

int64_t Cuts::count() const {
  int64_t regions = 1;
  for (const auto& entry : by_axis_)
    regions = std::min<int64_t>(regions * (std::ssize(entry.second) + 1), std::numeric_limits<int32_t>::max());
  return regions;
}

std::vector<std::vector<Region>> Cuts::regions_by_shape(const Extents& space, int64_t max_count) const {
  std::vector<Region> regions(1);
  for (auto [axis, ends] : by_axis_) {
    ends.insert(space[axis].hint());
    for (const Region& whole : std::exchange(regions, {})) {
      for (int64_t begin = 0; const int64_t end : ends)
        regions.emplace_back(whole).ranges[axis] = {std::exchange(begin, end), end};
    }
  }
  std::vector<std::vector<Region>> groups;
  for (Region& region : regions) {
    const auto open = std::ranges::find_if(groups, [&](const std::vector<Region>& group) {
      return std::ssize(group) < max_count && group[0].shape_in(space) == region.shape_in(space);
    });
    (open == groups.end() ? groups.emplace_back() : *open).push_back(std::move(region));
  }
  return groups;
}

std::optional<std::vector<std::optional<Region>>> regions_of_parts(const IndexingMap& map, const Region& within,
                                                                   const Extents& space, int64_t cut_rank,
                                                                   int64_t dimension,
                                                                   std::span<const int64_t> lengths) {
  std::vector<std::optional<Region>> parts(lengths.size());
  const Dims shape = within.shape_in(space).hints();
  const int64_t first = within.from_start(map).origin[dimension].hint();
  int64_t lowest = first;
  int64_t highest = first;
  std::vector<int64_t> moving;
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    const auto& [walked, step] = map.walks[axis];
    if (walked != dimension || shape[axis] == 1) continue;
    moving.push_back(axis);
    (step.hint() < 0 ? lowest : highest) += step.hint() * (shape[axis] - 1);
  }
  for (int64_t part = 0, end = 0; part < std::ssize(parts); ++part) {
    const int64_t begin = std::exchange(end, end + lengths[part]);
    if (std::ranges::count(shape, 0) > 0 || (begin <= lowest && highest < end)) {
      parts[part] = within;
      break;
    }
    if (begin == end || end <= lowest || highest < begin) continue;
    if (moving.size() > 1 || moving[0] >= cut_rank) return std::nullopt;
    const int64_t axis = moving[0];
    const Region::Range steps = steps_between(first, map.walks[axis].step.hint(), shape[axis], begin, end);
    const int64_t start = within.ranges.contains(axis) ? within.ranges.at(axis).begin : 0;
    if (steps.begin < steps.end) parts[part].emplace(within).ranges[axis] = {start + steps.begin, start + steps.end};
  }
  return parts;
}

}  // namespace tilefold

#include "layout/memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "support/arithmetic.h"

namespace tilefold {
namespace {

void copy_from_axis(int64_t axis, const Spec& from, const std::byte* source, const Spec& to, std::byte* target) {
  const int64_t item = bytes_of(from.dtype);
  if (axis == from.rank()) {
    std::memcpy(target, source, item);
  } else if (axis == from.rank() - 1 && from.stride_bytes[axis] == item && to.stride_bytes[axis] == item) {
    std::memcpy(target, source, item * from.shape[axis]);
  } else {
    for (int64_t i = 0; i < from.shape[axis]; ++i) {
      copy_from_axis(axis + 1, from, source + i * from.stride_bytes[axis], to, target + i * to.stride_bytes[axis]);
    }
  }
}

}  // namespace

Spec dense_in_order(DType dtype, const Dims& shape, const Dims& order) {
  Spec spec(dtype, shape, shape);
  int64_t stride = bytes_of(dtype);
  for (int64_t i = order.size(); i-- > 0;) {
    spec.stride_bytes[order[i]] = stride;
    stride = checked_mul(stride, std::max<int64_t>(shape[order[i]], 1));
  }
  return spec;
}

std::pair<intptr_t, intptr_t> bounds_of(const View& view) {
  auto first = reinterpret_cast<intptr_t>(view.data);
  intptr_t last = first + bytes_of(view.dtype);
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    const int64_t reach = (view.shape[axis] - 1) * view.stride_bytes[axis];
    (reach < 0 ? first : last) += reach;
  }
  return {first, last};
}

bool may_overlap(const View& a, const View& b) {
  if (a.size() == 0 || b.size() == 0) return false;
  const auto [a_first, a_last] = bounds_of(a);
  const auto [b_first, b_last] = bounds_of(b);
  return a_first < b_last && b_first < a_last;
}

bool may_overlap_itself(const Spec& array) {
  if (array.size() == 0) return false;
  std::vector<std::pair<int64_t, int64_t>> strides_and_extents;
  for (int64_t axis = 0; axis < array.rank(); ++axis) {
    if (array.shape[axis] > 1) strides_and_extents.emplace_back(std::abs(array.stride_bytes[axis]), array.shape[axis]);
  }
  std::ranges::sort(strides_and_extents);
  int64_t covered_bytes = bytes_of(array.dtype);
  for (const auto& [stride, extent] : strides_and_extents) {
    if (stride < covered_bytes) return true;
    covered_bytes += checked_mul(stride, extent - 1);
  }
  return false;
}

void copy_elements(const View& from, const MutableView& to) {
  if (from.size() == 0) return;
  copy_from_axis(0, from, static_cast<const std::byte*>(from.data), to, static_cast<std::byte*>(to.data));
}

}  // namespace tilefold

#include "shape/memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "shape/canonical.h"
#include "support/arithmetic.h"
#include "support/workspace.h"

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

Spec with_axes_in(const Dims& order, const Spec& array) {
  Spec moved = array;
  for (int64_t i = 0; i < order.size(); ++i) {
    moved.shape[i] = array.shape[order[i]];
    moved.stride_bytes[i] = array.stride_bytes[order[i]];
  }
  return moved;
}

/// Decides whether a distance is a sum of strides, each taken up to a given number of times. The problem is NP-hard,
/// but in slices of one array each stride outweighs all the smaller ones, which leaves a choice or two at each level.
class StrideSum {
 public:
  /// Any byte of the array lies so many of these strides past its first.
  void add(const Spec& array) {
    counts_[1] += bytes_of(array.dtype) - 1;
    for (int64_t axis = 0; axis < array.rank(); ++axis) {
      if (array.stride_bytes[axis] != 0) counts_[std::abs(array.stride_bytes[axis])] += array.shape[axis] - 1;
    }
  }

  bool may_reach(int64_t distance) { return search(counts_.begin(), distance); }

 private:
  using Counts = std::map<int64_t, int64_t, std::greater<>, WorkAllocator<std::pair<const int64_t, int64_t>>>;

  bool search(Counts::const_iterator term, int64_t distance) {
    if (term == counts_.end()) return distance == 0;
    if (--steps_left_ < 0) return true;
    const auto [stride, count] = *term++;
    int64_t rest = 0;
    int64_t divisor = stride;
    for (auto later = term; later != counts_.end(); ++later) {
      rest += later->first * later->second;
      if (later->first > 1) divisor = std::gcd(divisor, later->first);
    }
    // Only the stride of 1 can make up a remainder.
    if (distance % divisor > counts_[1]) return false;
    const int64_t least = distance > rest ? ceil_div(distance - rest, stride) : 0;
    for (int64_t taken = std::min(count, distance / stride); taken >= least; --taken) {
      if (search(term, distance - taken * stride)) return true;
    }
    return false;
  }

  Counts counts_;
  int64_t steps_left_ = 1'000'000;
};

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

Spec dense_like(const Spec& array) {
  Spec dense = dense_in_order(array.dtype, array.shape, memory_order(array.shape, {&array.stride_bytes, 1}));
  dense.byte_swapped = array.byte_swapped;
  return dense;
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

bool are_interleaved(const Spec& a, intptr_t a_address, int64_t a_bytes, const Spec& b, intptr_t b_address,
                     int64_t b_bytes) {
  int64_t period = 0;
  for (const Spec* array : {&a, &b}) {
    for (int64_t axis = array->rank() - 1; axis >= 0; --axis) {
      if (array->shape[axis] > 1 && array->stride_bytes[axis] != period)
        period = std::gcd(period, array->stride_bytes[axis]);
      if (period != 0 && period < a_bytes + b_bytes) return false;
    }
  }
  if (period == 0) return false;
  const int64_t phase = ((b_address - a_address) % period + period) % period;
  return phase >= a_bytes && phase + b_bytes <= period;
}

bool may_overlap(const View& a, const View& b) {
  if (a.size() == 0 || b.size() == 0) return false;
  const auto [a_first, a_last] = bounds_of(a);
  const auto [b_first, b_last] = bounds_of(b);
  return a_first < b_last && b_first < a_last;
}

bool may_share_bytes(const View& a, const View& b) {
  if (!may_overlap(a, b)) return false;
  // A shared byte lies some strides past the first byte of `a`, and some before the last byte of `b`.
  StrideSum sum;
  sum.add(a);
  sum.add(b);
  return sum.may_reach(bounds_of(b).second - 1 - bounds_of(a).first);
}

bool may_overlap_itself(const Spec& array) {
  if (array.rank() == 1) return array.shape[0] > 1 && std::abs(array.stride_bytes[0]) < bytes_of(array.dtype);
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
  const Dims order = memory_order(to.shape, {&to.stride_bytes, 1});
  copy_from_axis(0, with_axes_in(order, from), static_cast<const std::byte*>(from.data), with_axes_in(order, to),
                 static_cast<std::byte*>(to.data));
}

}  // namespace tilefold

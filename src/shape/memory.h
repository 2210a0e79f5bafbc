#pragma once

#include <cstdint>
#include <utility>

#include "support/arithmetic.h"
#include "tilefold/view.h"

namespace tilefold {

/// A dense array whose axes lie in memory in this order, outermost first.
Spec dense_in_order(DType dtype, const Dims& shape, const Dims& order);

/// A dense array with the same dtype, shape, byte order and order of axes.
Spec dense_like(const Spec& array);

/// The size of its elements together. Throws if that overflows.
inline int64_t dense_bytes(const Spec& array) { return checked_mul(array.size(), bytes_of(array.dtype)); }

/// The address of a non-empty array's first byte, and the address after its last.
std::pair<intptr_t, intptr_t> bounds_of(const View& view);

/// Whether the two arrays' address ranges, from first byte to last, overlap.
bool may_overlap(const View& a, const View& b);

/// A quick test for arrays that share no byte because they step in turn, as two columns of a table do. It takes each
/// one's first address and the size of its elements.
bool are_interleaved(const Spec& a, intptr_t a_address, int64_t a_bytes, const Spec& b, intptr_t b_address,
                     int64_t b_bytes);

/// Whether some byte belongs to both arrays. Two columns of one table share none, although their address ranges
/// overlap. Also true for contrived strides, on which the exact search would take too long.
bool may_share_bytes(const View& a, const View& b);

/// False only if no two elements share a byte.
bool may_overlap_itself(const Spec& array);

/// Copies between arrays of one shape and dtype that do not overlap.
void copy_elements(const View& from, const MutableView& to);

/// For arrays of one shape. The stride of an axis with one element is arbitrary.
inline bool has_same_layout(const Spec& a, const Spec& b) {
  for (int64_t axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.stride_bytes[axis] != b.stride_bytes[axis]) return false;
  }
  return true;
}

}  // namespace tilefold

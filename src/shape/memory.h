#pragma once

#include <cstdint>
#include <utility>

#include "tilefold/view.h"

namespace tilefold {

/// A dense array whose axes lie in memory in this order, outermost first.
Spec dense_in_order(DType dtype, const Dims& shape, const Dims& order);

/// Of an array with elements: the address of its first byte, and the one after its last.
std::pair<intptr_t, intptr_t> bounds_of(const View& view);

/// Whether the spans of memory from each array's first byte to its last meet.
bool may_overlap(const View& a, const View& b);

/// Whether some byte belongs to an element of each. Columns of one table share none, though their spans meet. It may
/// also be true of contrived strides, for which the search would take too long.
bool may_share_bytes(const View& a, const View& b);

/// False only if every element has bytes of its own.
bool may_overlap_itself(const Spec& array);

/// Copies between arrays of one shape and dtype that do not overlap.
void copy_elements(const View& from, const MutableView& to);

}  // namespace tilefold

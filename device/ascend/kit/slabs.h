// An array that is contiguous along an outer axis of the tile, and not along its last, lies *crosswise*. A plain copy
// would take a burst for each element. So the array is copied as it lies, and the vector unit transposes it.

#pragma once

#include "boxes.h"

namespace tilefold::kit {

/// A box as *slabs*: matrices of its last axis and of the axis along which the array is contiguous.
template <class T>
struct Slabs {
  /// No instruction gathers bytes or 64-bit elements into lanes of their own size.
  static constexpr bool IS_POSSIBLE = sizeof(T) == 2 || sizeof(T) == 4;
  static constexpr uint32_t BLOCK_ELEMENTS = BLOCK_BYTES / sizeof(T);

  __aicore__ inline explicit Slabs(const Box& box) : last(box.runs[0]) {
    outer.offset = box.offset;
    for (int32_t axis = 1; axis < box.rank; ++axis) {
      const bool isDense = box.runs[axis].gmStride == 1 && dense.count == 1;
      (isDense ? dense : outer.runs[outer.rank++]) = box.runs[axis];
    }
  }

  __aicore__ inline bool IsCrosswise() const {
    return IS_POSSIBLE && last.count > 1 && last.gmStride > 1 && dense.count > 1;
  }
  __aicore__ inline bool IsOneBurst() const { return last.gmStride == dense.count; }

  /// These three describe a slab in the order of global memory, with its rows `rowPitch` apart in the Unified Buffer.
  __aicore__ inline Run Bursts(uint32_t rowPitch) const {
    return {IsOneBurst() ? 1 : last.count, last.gmStride, rowPitch};
  }
  __aicore__ inline uint32_t BurstLength() const { return dense.count * (IsOneBurst() ? last.count : 1); }
  __aicore__ inline uint32_t Pitch(uint32_t rowPitch) const { return CeilAlign(last.count * rowPitch, BLOCK_ELEMENTS); }

  Run last;
  Run dense;
  Box outer;
};

}  // namespace tilefold::kit

// Copies for an array that is contiguous along an outer axis of the tile, and not along its last. A plain copy would
// take a burst for each element. So the array is copied as it lies, and the vector unit transposes it.

#pragma once

#include "planes.h"

namespace tilefold::kit {

/// A box as *slabs*: matrices of its last axis and of the axis along which the array is contiguous.
template <class T>
class Crosswise {
 public:
  /// No instruction gathers bytes or 64-bit elements into lanes of their own size.
  static constexpr bool IS_POSSIBLE = sizeof(T) == 2 || sizeof(T) == 4;

  __aicore__ inline explicit Crosswise(const Box& box) : last_(box.runs[0]) {
    slabs_.offset = box.offset;
    for (int32_t axis = 1; axis < box.rank; ++axis) {
      const bool isDense = box.runs[axis].gmStride == 1 && dense_.count == 1;
      (isDense ? dense_ : slabs_.runs[slabs_.rank++]) = box.runs[axis];
    }
  }

  __aicore__ inline bool Applies() const {
    return IS_POSSIBLE && last_.count > 1 && last_.gmStride > 1 && dense_.count > 1;
  }

  /// Between global memory and the plane, which holds each slab without padding, in the order of global memory.
  template <bool IS_LOAD>
  __aicore__ inline void Copy(const AscendC::LocalTensor<T>& plane, GM_ADDR address) const {
    AscendC::GlobalTensor<T> gm;
    gm.SetGlobalBuffer((__gm__ T*)address);
    const bool isOneBurst = last_.gmStride == dense_.count;
    const Run bursts = {isOneBurst ? 1 : last_.count, last_.gmStride, dense_.count};
    for (uint32_t slab = 0; slab < slabs_.Count(0); ++slab) {
      CopyBursts<IS_LOAD, AscendC::PaddingMode::Compact>(plane[slab * SlabPitch()], gm[slabs_.Locate(0, slab).gm],
                                                         bursts, dense_.count * (isOneBurst ? last_.count : 1));
    }
  }

  /// Brings a plane from the order of global memory to that of the tile, or back. `spare` is a plane of words.
  template <bool IS_LOAD>
  __aicore__ inline void Rearrange(__ubuf__ T* plane, __ubuf__ T* spare, uint32_t elements) const {
    asc_vf_call<MoveVf>(
        (__ubuf__ uint32_t*)spare, (__ubuf__ uint32_t*)plane,
        CeilDiv(MaxOf(elements, slabs_.Count(0) * SlabPitch()), static_cast<uint32_t>(WORD_BYTES / sizeof(T))));
    for (uint32_t slab = 0; slab < slabs_.Count(0); ++slab) {
      __ubuf__ T* const tile = (IS_LOAD ? plane : spare) + slabs_.Locate(0, slab).ub;
      __ubuf__ T* const dense = (IS_LOAD ? spare : plane) + slab * SlabPitch();
      const auto rows = static_cast<uint16_t>(dense_.count);
      if constexpr (sizeof(T) == 2) {
        asc_vf_call<TransposeVf<IS_LOAD, T, int16_t>>(tile, dense, rows, dense_.ubStride, last_.count);
      } else {
        asc_vf_call<TransposeVf<IS_LOAD, T, int32_t>>(tile, dense, rows, dense_.ubStride, last_.count);
      }
    }
  }

 private:
  __aicore__ inline uint32_t SlabPitch() const {
    return CeilAlign(last_.count * dense_.count, static_cast<uint32_t>(BLOCK_BYTES / sizeof(T)));
  }

  Run last_;
  Run dense_;
  Box slabs_;
};

}  // namespace tilefold::kit

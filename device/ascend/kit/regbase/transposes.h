// Copies for an array that lies crosswise (see slabs.h).

#pragma once

#include "copies.h"
#include "slabs.h"

namespace tilefold::kit {

/// The spare planes of words that a transpose needs.
constexpr uint32_t TRANSPOSE_PLANES = 1;

template <class T>
class Crosswise {
 public:
  /// A slab has no padding here, so it fits any plane that its box does.
  __aicore__ inline Crosswise(const Box& box, uint32_t /*room*/) : slabs_(box) {}

  __aicore__ inline bool Applies() const { return slabs_.IsCrosswise(); }

  /// Between global memory and the plane, which holds each slab in the order of global memory.
  template <bool IS_LOAD>
  __aicore__ inline void Copy(const AscendC::LocalTensor<T>& plane, GM_ADDR address) const {
    AscendC::GlobalTensor<T> gm;
    gm.SetGlobalBuffer((__gm__ T*)address);
    for (uint32_t slab = 0; slab < slabs_.outer.Count(0); ++slab) {
      CopyBursts<IS_LOAD, AscendC::PaddingMode::Compact>(plane[slab * SlabPitch()], gm[slabs_.outer.Locate(0, slab).gm],
                                                         slabs_.Bursts(slabs_.dense.count), slabs_.BurstLength());
    }
  }

  /// Brings a plane from the order of global memory to that of the tile, or back.
  template <bool IS_LOAD>
  __aicore__ inline void Rearrange(const AscendC::LocalTensor<T>& tensor, const Planes& spares,
                                   uint32_t elements) const {
    const uint32_t count = slabs_.outer.Count(0);
    __ubuf__ T* const plane = AddressOf<T>(tensor);
    __ubuf__ T* const spare = spares.At<T>(0);
    Move(spares[0], tensor.template ReinterpretCast<int32_t>(),
         CeilDiv<uint32_t>(MaxOf(elements, count * SlabPitch()), WORD_BYTES / sizeof(T)));
    for (uint32_t slab = 0; slab < count; ++slab) {
      __ubuf__ T* const tile = (IS_LOAD ? plane : spare) + slabs_.outer.Locate(0, slab).ub;
      __ubuf__ T* const dense = (IS_LOAD ? spare : plane) + slab * SlabPitch();
      const auto rows = static_cast<uint16_t>(slabs_.dense.count);
      if constexpr (sizeof(T) == 2) {
        asc_vf_call<TransposeVf<IS_LOAD, T, int16_t>>(tile, dense, rows, slabs_.dense.ubStride, slabs_.last.count);
      } else {
        asc_vf_call<TransposeVf<IS_LOAD, T, int32_t>>(tile, dense, rows, slabs_.dense.ubStride, slabs_.last.count);
      }
    }
  }

 private:
  __aicore__ inline uint32_t SlabPitch() const { return slabs_.Pitch(slabs_.dense.count); }

  Slabs<T> slabs_;
};

}  // namespace tilefold::kit

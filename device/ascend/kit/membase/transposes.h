// Copies for an array that lies crosswise (see slabs.h). This chip has no Scatter, so both directions gather.

#pragma once

#include "copies.h"
#include "slabs.h"

namespace tilefold::kit {

/// The spare planes of words that a transpose needs: one for the elements, and one for their offsets.
constexpr uint32_t TRANSPOSE_PLANES = 2;

template <class T>
class Crosswise {
 public:
  /// `room` is how many elements the array's plane holds.
  __aicore__ inline Crosswise(const Box& box, uint32_t room) : slabs_(box), room_(room) {}

  /// Every burst is padded to whole blocks, so short ones may not fit.
  __aicore__ inline bool Applies() const {
    return slabs_.IsCrosswise() && slabs_.outer.Count(0) * SlabPitch() <= room_;
  }

  /// Between global memory and the plane, which holds each slab in the order of global memory.
  template <bool IS_LOAD>
  __aicore__ inline void Copy(const AscendC::LocalTensor<T>& plane, GM_ADDR address) const {
    AscendC::GlobalTensor<T> gm;
    gm.SetGlobalBuffer((__gm__ T*)address);
    for (uint32_t slab = 0; slab < slabs_.outer.Count(0); ++slab) {
      CopyBursts<IS_LOAD>(plane[slab * SlabPitch()], gm[slabs_.outer.Locate(0, slab).gm], slabs_.Bursts(RowPitch()),
                          slabs_.BurstLength());
    }
  }

  /// Brings a plane from the order of global memory to that of the tile, or back.
  template <bool IS_LOAD>
  __aicore__ inline void Rearrange(const AscendC::LocalTensor<T>& plane, const Planes& spares,
                                   uint32_t elements) const {
    const uint32_t count = slabs_.outer.Count(0);
    const AscendC::LocalTensor<T> source = spares.Tensor<T>(0);
    const AscendC::LocalTensor<uint32_t> offsets = As<uint32_t>(spares[1]);
    IS_LOAD ? Ramp(spares[1], 0, RowPitch() * BYTES, slabs_.last.count) : FindInTile(spares);
    const uint32_t moved = IS_LOAD ? count * SlabPitch() : elements;
    if constexpr (BYTES == WORD_BYTES) {
      Move(spares[0], As<int32_t>(plane), moved);
    } else {
      AscendC::Adds(As<int16_t>(source), As<int16_t>(plane), int16_t{0}, moved);
      Barrier();
    }
    for (uint32_t slab = 0; slab < count; ++slab) {
      const uint32_t inTile = slabs_.outer.Locate(0, slab).ub;
      const uint32_t asCopied = slab * SlabPitch();
      if (!IS_LOAD) AscendC::Gather(plane[asCopied], source, offsets, inTile * BYTES, slabs_.last.count * RowPitch());
      for (uint32_t row = 0; IS_LOAD && row < slabs_.dense.count; ++row) {
        AscendC::Gather(plane[inTile + row * slabs_.dense.ubStride], source, offsets, (asCopied + row) * BYTES,
                        slabs_.last.count);
      }
    }
    Barrier();
  }

 private:
  static constexpr uint32_t BYTES = sizeof(T);

  __aicore__ inline uint32_t RowPitch() const {
    return slabs_.IsOneBurst() ? slabs_.dense.count : CeilAlign(slabs_.dense.count, Slabs<T>::BLOCK_ELEMENTS);
  }
  __aicore__ inline uint32_t SlabPitch() const { return slabs_.Pitch(RowPitch()); }

  /// Writes to the second spare plane where the tile has each element of a copied slab. Padding takes the last one.
  __aicore__ inline void FindInTile(const Planes& spares) const {
    const uint32_t count = slabs_.last.count * RowPitch();
    const uint32_t last = (slabs_.dense.count - 1) * slabs_.dense.ubStride + slabs_.last.count - 1;
    Grid(spares[1], spares[0], RowPitch(), BYTES, slabs_.dense.ubStride * BYTES, count);
    if (RowPitch() == slabs_.dense.count) return;
    AscendC::Mins(spares[1], spares[1], static_cast<int32_t>(last * BYTES), count);
    Barrier();
  }

  Slabs<T> slabs_;
  uint32_t room_;
};

}  // namespace tilefold::kit

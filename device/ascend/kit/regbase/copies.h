// Copies between global memory and the Unified Buffer.

#pragma once

#include "vectors.h"

namespace tilefold::kit {

/// A gap is in bytes in global memory, and in blocks in the Unified Buffer.
template <bool IS_LOAD, AscendC::PaddingMode MODE, class T>
__aicore__ inline void CopyBursts([[maybe_unused]] const AscendC::LocalTensor<T>& ub,
                                  [[maybe_unused]] const AscendC::GlobalTensor<T>& gm, Run bursts, uint32_t length) {
  const uint32_t bytes = length * sizeof(T);
  const bool isPacked = MODE == AscendC::PaddingMode::Compact || bursts.count == 1;
  const int64_t gmGap = bursts.count == 1 ? 0 : bursts.gmStride * static_cast<int64_t>(sizeof(T)) - bytes;
  const int64_t ubGap = isPacked ? 0 : bursts.ubStride * sizeof(T) / BLOCK_BYTES - CeilDiv(bytes, BLOCK_BYTES);
  for (uint32_t first = 0; first < bursts.count; first += MAX_BURSTS) {
    AscendC::DataCopyExtParams params;
    params.blockCount = static_cast<uint16_t>(MinOf(bursts.count - first, MAX_BURSTS));
    params.blockLen = bytes;
    params.srcStride = IS_LOAD ? gmGap : ubGap;
    params.dstStride = IS_LOAD ? ubGap : gmGap;
    params.rsv = 0;
    // The host's pass has no DataCopyPad that takes a mode.
#ifdef __NPU_ARCH__
    if constexpr (IS_LOAD) {
      AscendC::DataCopyPad<T, MODE>(ub[first * bursts.ubStride], gm[first * bursts.gmStride], params, {false, 0, 0, 0});
    } else {
      AscendC::DataCopyPad<T, MODE>(gm[first * bursts.gmStride], ub[first * bursts.ubStride], params);
    }
#endif
  }
}

template <bool IS_LOAD, class T>
__aicore__ inline AscendC::LoopModeParams LoopsOf(Run inner, Run outer) {
  AscendC::LoopModeParams loops;
  loops.loop1Size = inner.count;
  loops.loop2Size = outer.count;
  loops.loop1SrcStride = (IS_LOAD ? inner.gmStride : inner.ubStride) * sizeof(T);
  loops.loop1DstStride = (IS_LOAD ? inner.ubStride : inner.gmStride) * sizeof(T);
  loops.loop2SrcStride = (IS_LOAD ? outer.gmStride : outer.ubStride) * sizeof(T);
  loops.loop2DstStride = (IS_LOAD ? outer.ubStride : outer.gmStride) * sizeof(T);
  return loops;
}

class Copier {
 public:
  __aicore__ inline explicit Copier(AscendC::TPipe& /*pipe*/) {}

  /// From the innermost, the box's axes map to blockLen, blockCount, the two loops of loop mode, and then software
  /// loops.
  template <bool IS_LOAD, class T>
  __aicore__ inline void Copy(const AscendC::LocalTensor<T>& ub, GM_ADDR address, const Box& box) const {
    constexpr auto DIRECTION = IS_LOAD ? AscendC::DataCopyMVType::OUT_TO_UB : AscendC::DataCopyMVType::UB_TO_OUT;
    if (box.Count(0) == 0) return;
    AscendC::GlobalTensor<T> gm;
    gm.SetGlobalBuffer((__gm__ T*)address);
    const Run row = box.runs[0];
    if (row.count > 1 && row.gmStride != 1) {
      // Each element is then a burst.
      for (uint32_t i = 0; i < box.Count(1); ++i) {
        const Offsets at = box.Locate(1, i);
        CopyBursts<IS_LOAD, AscendC::PaddingMode::Compact>(ub[at.ub], gm[at.gm], row, 1);
      }
      return;
    }
    if (box.rank > 2) AscendC::SetLoopModePara(LoopsOf<IS_LOAD, T>(box.runs[2], box.runs[3]), DIRECTION);
    for (uint32_t i = 0; i < box.Count(4); ++i) {
      const Offsets at = box.Locate(4, i);
      CopyBursts<IS_LOAD, AscendC::PaddingMode::Normal>(ub[at.ub], gm[at.gm], box.runs[1], row.count);
    }
    if (box.rank > 2) AscendC::ResetLoopModePara(DIRECTION);
  }

  /// Fills each of the box's rows with its first element, which has this many bytes.
  __aicore__ inline void RepeatFirstElements(const Words& plane, uint32_t bytes, const Box& box) const {
    if (bytes == sizeof(uint8_t)) Repeat<uint8_t, Reg::LoadDist::DIST_BRC_B8>(plane, box);
    if (bytes == sizeof(uint16_t)) Repeat<uint16_t, Reg::LoadDist::DIST_BRC_B16>(plane, box);
    if (bytes == sizeof(uint32_t)) Repeat<uint32_t, Reg::LoadDist::DIST_BRC_B32>(plane, box);
  }

 private:
  template <class T, Reg::LoadDist BROADCAST>
  static __aicore__ inline void Repeat(const Words& plane, const Box& box) {
    const Run rows = box.runs[1];
    for (uint32_t i = 0; i < box.Count(2); ++i) {
      asc_vf_call<RepeatElementVf<T, BROADCAST>>(AddressOf<T>(plane) + box.Locate(2, i).ub,
                                                 static_cast<uint16_t>(rows.count), rows.ubStride, box.runs[0].count);
    }
  }
};

}  // namespace tilefold::kit

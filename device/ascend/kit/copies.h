// Copies between global memory and the Unified Buffer.

#pragma once

#include "vectors.h"

namespace tilefold::kit {

template <class T>
__aicore__ inline T MinOf(T a, T b) {
  return a < b ? a : b;
}

template <class T>
__aicore__ inline T MaxOf(T a, T b) {
  return a < b ? b : a;
}

template <class T>
__aicore__ inline T CeilDiv(T count, T step) {
  return (count + step - 1) / step;
}

template <class T>
__aicore__ inline T CeilAlign(T count, T step) {
  return CeilDiv(count, step) * step;
}

/// One axis of a copy, in elements.
struct Run {
  uint32_t count = 1;
  int64_t gmStride = 0;
  uint32_t ubStride = 0;
};

struct Offsets {
  int64_t gm = 0;
  uint32_t ub = 0;
};

/// The part of an array that a tile holds, innermost axis first. Each row starts on a block of the Unified Buffer.
struct Box {
  /// The axes of the longest pattern, and one for the groups.
  static constexpr int32_t MAX_RANK = 10;

  __aicore__ inline void Add(Run run) {
    if (rank > 0) {
      Run& inner = runs[rank - 1];
      const bool isDense = run.gmStride == inner.count * inner.gmStride && run.ubStride == inner.count * inner.ubStride;
      const bool continues = isDense && (rank > 1 || inner.gmStride == 1);
      if (continues) inner.count *= run.count;
      if (continues || run.count == 1) return;
    }
    runs[rank++] = run;
  }

  /// Count gives the number of points in the axes from `first` outwards, and Locate the offsets of one of them.
  __aicore__ inline uint32_t Count(int32_t first) const {
    uint32_t count = 1;
    for (int32_t axis = first; axis < rank; ++axis) count *= runs[axis].count;
    return count;
  }
  __aicore__ inline Offsets Locate(int32_t first, uint32_t point) const {
    Offsets at = {offset, 0};
    for (int32_t axis = first; axis < rank; ++axis) {
      at.gm += point % runs[axis].count * runs[axis].gmStride;
      at.ub += point % runs[axis].count * runs[axis].ubStride;
      point /= runs[axis].count;
    }
    return at;
  }

  int64_t offset = 0;
  int32_t rank = 0;
  Run runs[MAX_RANK];
};

/// The largest count within DataCopyPad's limit of 4095 that leaves the next copy aligned.
constexpr uint32_t MAX_BURSTS = 4064;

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

/// From the innermost, the box's axes map to blockLen, blockCount, the two loops of loop mode, and then software loops.
template <bool IS_LOAD, class T>
__aicore__ inline void Copy(const AscendC::LocalTensor<T>& ub, GM_ADDR address, const Box& box) {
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

}  // namespace tilefold::kit

// Copies between global memory and the Unified Buffer. Each burst starts on a block of the Unified Buffer, and a copy
// has no loops of its own.

#pragma once

#include "vectors.h"

namespace tilefold::kit {

/// A gap is in bytes in global memory, where it is unsigned and has 32 bits, and in blocks in the Unified Buffer.
template <bool IS_LOAD, class T>
__aicore__ inline void CopyBursts(const AscendC::LocalTensor<T>& ub, const AscendC::GlobalTensor<T>& gm, Run bursts,
                                  uint32_t length) {
  const uint32_t bytes = length * sizeof(T);
  const int64_t gap = bursts.gmStride * static_cast<int64_t>(sizeof(T)) - bytes;
  const uint32_t most = gap >= 0 && gap <= UINT32_MAX ? MAX_BURSTS : 1;
  for (uint32_t first = 0; first < bursts.count; first += most) {
    const uint32_t count = MinOf(bursts.count - first, most);
    const uint32_t gmGap = count == 1 ? 0 : static_cast<uint32_t>(gap);
    const uint32_t ubGap = count == 1 ? 0 : bursts.ubStride * sizeof(T) / BLOCK_BYTES - CeilDiv(bytes, BLOCK_BYTES);
    const AscendC::DataCopyExtParams params = {static_cast<uint16_t>(count), bytes, IS_LOAD ? gmGap : ubGap,
                                               IS_LOAD ? ubGap : gmGap, 0};
    if constexpr (IS_LOAD) {
      AscendC::DataCopyPad(ub[first * bursts.ubStride], gm[first * bursts.gmStride], params, {false, 0, 0, 0});
    } else {
      AscendC::DataCopyPad(gm[first * bursts.gmStride], ub[first * bursts.ubStride], params);
    }
  }
}

/// It owns the *bench*: a few blocks that any step may overwrite, and for which the planner leaves room.
class Copier {
 public:
  static constexpr uint32_t BENCH_BLOCKS = 256;

  __aicore__ inline explicit Copier(AscendC::TPipe& pipe) : pipe_(pipe) {
    bench_.Init(pipe, WORD_BYTES, BENCH_BLOCKS * BLOCK_BYTES);
  }

  __aicore__ inline Words Bench() const { return bench_[0]; }

  template <bool IS_LOAD, class T>
  __aicore__ inline void Copy(const AscendC::LocalTensor<T>& ub, GM_ADDR address, const Box& box) const {
    if (box.Count(0) == 0) return;
    AscendC::GlobalTensor<T> gm;
    gm.SetGlobalBuffer((__gm__ T*)address);
    const Run row = box.runs[0];
    if (row.count > 1 && row.gmStride != 1) return CopyElements<IS_LOAD>(ub, gm, box);
    for (uint32_t i = 0; i < box.Count(2); ++i) {
      const Offsets at = box.Locate(2, i);
      CopyBursts<IS_LOAD>(ub[at.ub], gm[at.gm], box.runs[1], row.count);
    }
  }

  /// Fills each of the box's rows with its first element, which has this many bytes.
  __aicore__ inline void RepeatFirstElements(const Words& plane, uint32_t bytes, const Box& box) const {
    Await<HardEvent::V_S>(pipe_);
    for (uint32_t i = 0; i < box.Count(1); ++i) {
      const Words row = plane[box.Locate(1, i).ub * bytes / WORD_BYTES];
      uint32_t word = 0;
      if (bytes == sizeof(uint8_t)) word = As<uint8_t>(row).GetValue(0) * 0x01010101U;
      if (bytes == sizeof(uint16_t)) word = As<uint16_t>(row).GetValue(0) * 0x00010001U;
      if (bytes == sizeof(uint32_t)) word = As<uint32_t>(row).GetValue(0);
      Fill(row, word, CeilDiv(box.runs[0].count * bytes, WORD_BYTES));
    }
  }

 private:
  /// For rows that are not contiguous in global memory. Each element is a burst, and so takes a block of the bench.
  /// The scalar unit moves it from there or to there, since no vector call does that for elements of every size.
  template <bool IS_LOAD, class T>
  __aicore__ inline void CopyElements(const AscendC::LocalTensor<T>& ub, const AscendC::GlobalTensor<T>& gm,
                                      const Box& box) const {
    constexpr uint32_t PITCH = BLOCK_BYTES / sizeof(T);
    const AscendC::LocalTensor<T> blocks = bench_.Tensor<T>(0);
    const Run row = box.runs[0];
    Await<HardEvent::V_S>(pipe_);
    for (uint32_t i = 0; i < box.Count(1); ++i) {
      const Offsets at = box.Locate(1, i);
      for (uint32_t first = 0; first < row.count; first += BENCH_BLOCKS) {
        const Run bursts = {MinOf(row.count - first, BENCH_BLOCKS), row.gmStride, PITCH};
        if constexpr (IS_LOAD) {
          CopyBursts<true>(blocks, gm[at.gm + first * row.gmStride], bursts, 1);
          Await<HardEvent::MTE2_S>(pipe_);
          for (uint32_t j = 0; j < bursts.count; ++j) ub.SetValue(at.ub + first + j, blocks.GetValue(j * PITCH));
          Await<HardEvent::S_MTE2>(pipe_);
        } else {
          for (uint32_t j = 0; j < bursts.count; ++j) blocks.SetValue(j * PITCH, ub.GetValue(at.ub + first + j));
          Await<HardEvent::S_MTE3>(pipe_);
          CopyBursts<false>(blocks, gm[at.gm + first * row.gmStride], bursts, 1);
          Await<HardEvent::MTE3_S>(pipe_);
        }
      }
    }
    Await<HardEvent::S_V>(pipe_);
  }

  AscendC::TPipe& pipe_;
  Scratch bench_;
};

}  // namespace tilefold::kit

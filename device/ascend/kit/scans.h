// Block and carry: each R chunk is scanned by itself, from the carry that the chunk before it has left in the root.

#pragma once

#include "folds.h"

namespace tilefold::kit {

template <class Stage, class Tensors, class Data>
__aicore__ inline void BeginCarry(Shell<Data>& shell, const Tensors& gm, int64_t aChunk) {
  shell.tile.Seek(A_AXES, aChunk);
  LoadPostInputs<Stage>(shell, gm);
  Stage::BeginCarry(shell);
  shell.postIn.Free();
}

template <class Stage, class Tensors, class Data>
__aicore__ inline void ScanChunks(Shell<Data>& shell, const Tensors& gm, Share chunks) {
  for (int64_t i = chunks.begin; i < chunks.end; ++i) {
    shell.tile.Seek(R_AXES, Stage::IS_REVERSED ? chunks.end - 1 - (i - chunks.begin) : i);
    TransformElements<Stage>(shell, gm);
  }
}

/// When there are too few sequences for the cores, each core takes a stretch of one. It has written that stretch's
/// total in a first pass, and now carries on from the totals of the stretches before it.
template <class Stage, class Tensors, class Data>
__aicore__ inline void ScanStretch(const Tensors& gm, const Data& data, AscendC::TPipe& pipe) {
  if (IsIdle(data)) return;
  const int64_t group = AscendC::GetBlockIdx() % data.rGroupCnt;
  const Share earlier = Stage::IS_REVERSED ? Share{group + 1, data.rGroupCnt} : Share{0, group};
  Shell<Data> shell(data, pipe, Stage::Bytes());
  Scratch totals;
  totals.Init(pipe, Stage::Monoid::PLANES * WORD_BYTES, data.rGroupCnt * data.postBufSize);
  BeginCarry<Stage>(shell, gm, AscendC::GetBlockIdx() / data.rGroupCnt);
  LoadPartials<typename Stage::Monoid>(shell, totals, gm.workspace, earlier, pipe);
  Stage::Advance(shell, totals, static_cast<uint16_t>(earlier.end - earlier.begin));
  ScanChunks<Stage>(shell, gm, ChunksOfGroup(data, group));
}

template <class Stage, bool IS_GROUP, class Tensors, class Data, class Deal = EvenDeal>
__aicore__ inline void RunScan(const Tensors& gm, const Data& data, AscendC::TPipe& pipe, Deal deal = {}) {
  if constexpr (IS_GROUP && Stage::MAY_SPLIT) {
    if (data.rGroupCnt > 0) {
      WritePartials<Stage>(gm, data, pipe);
      NextStage(pipe);
      return ScanStretch<Stage>(gm, data, pipe);
    }
  }
  if (IsIdle(data)) return;
  Shell<Data> shell(data, pipe, Stage::Bytes());
  for (Share own; HasMore(deal, data, own); ++own.begin) {
    BeginCarry<Stage>(shell, gm, own.begin);
    ScanChunks<Stage>(shell, gm, {0, data.rLoopCntTotal});
  }
}

}  // namespace tilefold::kit

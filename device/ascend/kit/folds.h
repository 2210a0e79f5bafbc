// The templates of a reduction: Base, Group and Empty.

#pragma once

#include "reduce.h"
#include "templates.h"

namespace tilefold::kit {

/// The stage's buffers, with a cache tree in `root`. Its first level is also where the result ends up.
template <class Stage, class Data>
__aicore__ inline Footprint WithTree(const Data& data) {
  Footprint bytes = Stage::Bytes();
  bytes.root = MaxOf(static_cast<uint32_t>(data.cacheBufUbSize / data.postBufSize), Stage::Monoid::PLANES) * WORD_BYTES;
  return bytes;
}

/// Reduces a range of R chunks into `shell.root`. If there is only one, the caller holds its shared arrays.
template <class Stage, class Tensors, class Data>
__aicore__ inline void ReduceChunks(Shell<Data>& shell, const Tensors& gm, Share chunks) {
  const bool loadsShared = shell.data.rLoopCntTotal > 1;
  CacheTree<typename Stage::Monoid> tree(shell.root, shell.postWork, shell.tile.Outputs());
  for (; chunks.begin < chunks.end; ++chunks.begin) {
    shell.tile.Seek(R_AXES, chunks.begin);
    if (loadsShared) LoadShared<Stage>(shell, gm);
    LoadElements<Stage>(shell, gm);
    Stage::Reduce(shell, tree.Next());
    shell.in.Free();
    if (loadsShared) shell.shared.Free();
    tree.Push();
  }
  tree.Finish();
}

/// Computes and stores the outputs, from the states in `shell.root`.
template <class Stage, class Tensors, class Data>
__aicore__ inline void FinishOutputs(Shell<Data>& shell, const Tensors& gm) {
  shell.postOut.Alloc();
  Stage::ComputePost(shell);
  StoreOutputs<Stage>(shell, gm);
}

/// Base: each core has its own outputs.
template <class Stage, class Tensors, class Data, class Deal = EvenDeal>
__aicore__ inline void RunBase(const Tensors& gm, const Data& data, AscendC::TPipe& pipe, Deal deal = {}) {
  if (IsIdle(data)) return;
  Shell<Data> shell(data, pipe, WithTree<Stage>(data));
  if (data.rLoopCntTotal == 1) LoadShared<Stage>(shell, gm);
  for (Share own; HasMore(deal, data, own); ++own.begin) {
    shell.tile.Seek(A_AXES, own.begin);
    LoadPostInputs<Stage>(shell, gm);
    ReduceChunks<Stage>(shell, gm, {0, data.rLoopCntTotal});
    FinishOutputs<Stage>(shell, gm);
  }
  if (data.rLoopCntTotal == 1) shell.shared.Free();
}

/// The R chunks of one of the cores that share an A chunk.
template <class Data>
__aicore__ inline Share ChunksOfGroup(const Data& data, int64_t group) {
  return ShareOf(group, data.rLoopCntTotal / data.rGroupCnt, data.rLoopCntTotal % data.rGroupCnt);
}

/// Where the tile's states are in the workspace, which is [plane][rGroupCnt][aTotal].
template <class Data>
__aicore__ inline Box PartialsOf(const Shell<Data>& shell, uint32_t plane, int64_t group) {
  const Data& data = shell.data;
  const int64_t row = plane * data.rGroupCnt + group;
  return shell.tile.OutputsOf(shell.tile.DenseOutputs(data.partialOffset + row * data.aTotal));
}

/// Group's first phase: each core reduces its R chunks of one A chunk, and writes the states to the workspace.
template <class Stage, class Tensors, class Data>
__aicore__ inline void WritePartials(const Tensors& gm, const Data& data, AscendC::TPipe& pipe) {
  if (IsIdle(data)) return;
  const int64_t group = AscendC::GetBlockIdx() % data.rGroupCnt;
  Footprint bytes = WithTree<Stage>(data);
  bytes.out = bytes.postOut = 0;
  Shell<Data> shell(data, pipe, bytes);
  shell.tile.Seek(A_AXES, AscendC::GetBlockIdx() / data.rGroupCnt);
  LoadPostInputs<Stage>(shell, gm);
  ReduceChunks<Stage>(shell, gm, ChunksOfGroup(data, group));
  shell.postIn.Free();
  Await<HardEvent::V_MTE3>(pipe);
  for (uint32_t plane = 0; plane < Stage::Monoid::PLANES; ++plane)
    shell.copier.template Copy<false>(shell.root[plane], gm.workspace, PartialsOf(shell, plane, group));
}

/// Loads the states of some groups, as rows that are a tile of outputs apart.
template <class Monoid, class Data>
__aicore__ inline void LoadPartials(const Shell<Data>& shell, const Planes& rows, GM_ADDR workspace, Share groups,
                                    AscendC::TPipe& pipe) {
  for (uint32_t plane = 0; plane < Monoid::PLANES; ++plane) {
    Box box = PartialsOf(shell, plane, groups.begin);
    box.Add({static_cast<uint32_t>(groups.end - groups.begin), shell.data.aTotal, shell.postWork.count});
    shell.copier.template Copy<true>(rows[plane], workspace, box);
  }
  Await<HardEvent::MTE2_V>(pipe);
}

/// Group's second phase: the outputs are dealt over all the cores again, in pieces of at least a block.
template <class Stage, class Tensors, class Data>
__aicore__ inline void MergePartials(const Tensors& gm, const Data& data, AscendC::TPipe& pipe) {
  if (IsIdle(data)) return;
  const Footprint all = Stage::Bytes();
  Footprint bytes;
  bytes.postIn = all.postIn;
  bytes.postWork = all.postWork;
  bytes.root = all.root;
  bytes.postOut = all.postOut;
  Shell<Data> shell(data, pipe, bytes, data.rGroupCnt);
  if (AscendC::GetBlockIdx() >= shell.tile.Narrow(data.rGroupCnt)) return;
  shell.tile.Seek(A_AXES, AscendC::GetBlockIdx());
  LoadPostInputs<Stage>(shell, gm);
  LoadPartials<typename Stage::Monoid>(shell, shell.root, gm.workspace, {0, data.rGroupCnt}, pipe);
  MergeRows<typename Stage::Monoid>(shell.root, shell.postWork, static_cast<uint32_t>(data.rGroupCnt),
                                    shell.postWork.count, shell.tile.Outputs());
  FinishOutputs<Stage>(shell, gm);
}

/// IS_GROUP comes from the TilingKey, and means that at least one of the operator's stages uses Group: several cores
/// share the R chunks of one A chunk.
template <class Stage, bool IS_GROUP, class Tensors, class Data, class Deal = EvenDeal>
__aicore__ inline void RunFold(const Tensors& gm, const Data& data, AscendC::TPipe& pipe, Deal deal = {}) {
  if constexpr (IS_GROUP) {
    if (data.rGroupCnt > 0) {
      WritePartials<Stage>(gm, data, pipe);
      NextStage(pipe);
      return MergePartials<Stage>(gm, data, pipe);
    }
  }
  RunBase<Stage>(gm, data, pipe, deal);
}

/// Empty: Base, with no R chunks, on one dense row of outputs.
template <class Stage, class Data, class Tensors>
__aicore__ inline void RunEmpty(const Tensors& gm, const EmptyTilingData<Data::SCALARS>& empty, AscendC::TPipe& pipe) {
  Data data = {};
  data.axisNum = 2;
  data.axisShape[0] = empty.aTotal;
  data.axisShape[1] = data.rSplitIdx = data.rUbFactor = data.rowPitch = data.bufferNum = 1;
  data.usedCoreNum = empty.usedCoreNum;
  data.aUbFactor = empty.aUbFactor;
  data.aBigCoreCnt = empty.aBigCoreCnt;
  data.aSmallCoreLoopCnt = empty.aSmallCoreLoopCnt;
  data.postBufSize = empty.postBufSize;
  for (int32_t i = 0; i < Data::OPERANDS; ++i) data.operands[i].axisStride[0] = 1;
  for (int32_t i = 0; i < Data::SCALARS; ++i) data.scalars[i] = empty.scalars[i];
  RunBase<Stage>(gm, data, pipe);
}

}  // namespace tilefold::kit

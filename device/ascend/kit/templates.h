// The loops of a kernel. A generated Stage says how many planes it needs, and has the steps for one tile: copy in,
// compute and copy out. A axes are kept and R axes reduced; a *chunk* is a tile's range along one of the two kinds.

#pragma once

#include "reduce.h"

namespace tilefold::kit {

struct Share {
  int64_t begin;
  int64_t end;
};

/// The first `bigCount` takers get one more than the others.
__aicore__ inline Share ShareOf(int64_t taker, int64_t smallShare, int64_t bigCount) {
  return {taker * smallShare + MinOf(taker, bigCount), (taker + 1) * smallShare + MinOf(taker + 1, bigCount)};
}

template <class Data>
__aicore__ inline Share OwnChunks(const Data& data) {
  return ShareOf(AscendC::GetBlockIdx(), data.aSmallCoreLoopCnt, data.aBigCoreCnt);
}

template <class Data>
__aicore__ inline bool IsIdle(const Data& data) {
  return AscendC::GetBlockIdx() >= data.usedCoreNum;
}

template <AscendC::HardEvent EVENT>
__aicore__ inline void Await(AscendC::TPipe& pipe) {
  const auto id = static_cast<event_t>(pipe.FetchEventID(EVENT));
  AscendC::SetFlag<EVENT>(id);
  AscendC::WaitFlag<EVENT>(id);
}

/// A stage may read whatever any core wrote in the stages before it.
__aicore__ inline void NextStage(AscendC::TPipe& pipe) {
  AscendC::SyncAll();
  pipe.Reset();
}

template <class Stage, class Tensors, class Data, class TileType>
__aicore__ inline void LoadElements(Shell<Data, TileType>& shell, const Tensors& gm) {
  shell.in.Alloc();
  Stage::CopyIn(shell, gm);
  shell.Receive(shell.in);
}

template <class Stage, class Tensors, class Data>
__aicore__ inline void LoadPostInputs(Shell<Data>& shell, const Tensors& gm) {
  shell.postIn.Alloc();
  Stage::CopyInPost(shell, gm);
  shell.Receive(shell.postIn);
}

template <class Stage, class Tensors, class Data, class TileType>
__aicore__ inline void StoreElements(Shell<Data, TileType>& shell, const Tensors& gm) {
  shell.in.Free();
  shell.out.HandOver();
  Stage::CopyOut(shell, gm);
  shell.out.Free();
}

template <class Stage, class Tensors, class Data>
__aicore__ inline void StoreOutputs(Shell<Data>& shell, const Tensors& gm) {
  shell.postIn.Free();
  shell.postOut.HandOver();
  Stage::CopyOutPost(shell, gm);
  shell.postOut.Free();
}

/// Computes and stores the outputs, from the reduced states in `shell.root` if the stage has any.
template <class Stage, class Tensors, class Data>
__aicore__ inline void FinishOutputs(Shell<Data>& shell, const Tensors& gm) {
  LoadPostInputs<Stage>(shell, gm);
  shell.postOut.Alloc();
  Stage::ComputePost(shell);
  StoreOutputs<Stage>(shell, gm);
}

template <class Stage, class Tensors, class Data>
__aicore__ inline void LoadStates(Shell<Data>& shell, const Tensors& gm, int64_t chunk) {
  shell.tile.Seek(R_AXES, chunk);
  LoadElements<Stage>(shell, gm);
  Stage::Compute(shell);
  shell.in.Free();
  Pad<typename Stage::Monoid>(shell.tile, shell.states);
}

/// Reduces a range of R chunks into `shell.root`. If the monoid commutes, each chunk beyond the last power of two is
/// first combined with an earlier one, so that the tree is complete.
template <class Stage, class Tensors, class Data>
__aicore__ inline void ReduceChunks(Shell<Data>& shell, const Tensors& gm, Share chunks) {
  using Monoid = typename Stage::Monoid;
  const int64_t count = chunks.end - chunks.begin;
  int64_t leaves = Monoid::IS_ORDERED ? count : MinOf(count, int64_t{1});
  while (2 * leaves < count) leaves *= 2;
  const Tile<Data>& tile = shell.tile;
  const uint32_t words = (tile.IsTailR() ? tile.Outputs() : tile.Unit(A_AXES)) * tile.Unit(R_AXES);

  CacheTree<Monoid> tree(shell.root, tile.Outputs());
  for (int64_t chunk = chunks.begin; chunk < chunks.begin + leaves; ++chunk) {
    LoadStates<Stage>(shell, gm, chunk);
    if (chunk + leaves < chunks.end) {
      const AscendC::LocalTensor<uint32_t> first = shell.states.tensor;
      shell.states.tensor = shell.pair.tensor;
      shell.pair.tensor = first;
      LoadStates<Stage>(shell, gm, chunk + leaves);
      Monoid::Combine(shell.states, shell.pair, shell.states, 1, 0, words);
    }
    ReduceTile<Monoid>(shell, tree.Next());
    tree.Push();
  }
  tree.Finish();
}

/// Element by element. Every point is an output.
template <class Stage, class Tensors, class Data>
__aicore__ inline void RunMap(const Tensors& gm, const Data& data, AscendC::TPipe& pipe) {
  if (IsIdle(data)) return;
  Shell<Data> shell(data, pipe, Stage::Counts());
  for (Share own = OwnChunks(data); own.begin < own.end; ++own.begin) {
    shell.tile.Seek(A_AXES, own.begin);
    FinishOutputs<Stage>(shell, gm);
  }
}

/// Base: each core has its own outputs.
template <class Stage, class Tensors, class Data>
__aicore__ inline void RunBase(const Tensors& gm, const Data& data, AscendC::TPipe& pipe) {
  if (IsIdle(data)) return;
  Shell<Data> shell(data, pipe, Stage::Counts());
  for (Share own = OwnChunks(data); own.begin < own.end; ++own.begin) {
    shell.tile.Seek(A_AXES, own.begin);
    ReduceChunks<Stage>(shell, gm, {0, data.rLoopCntTotal});
    FinishOutputs<Stage>(shell, gm);
  }
}

/// Group: several cores share the R chunks of one A chunk. They write their states to the workspace, as
/// [plane][rGroupCnt][aTotal], and one core for each A chunk combines them.
template <class Stage, class Tensors, class Data>
__aicore__ inline void RunGroup(const Tensors& gm, const Data& data, AscendC::TPipe& pipe) {
  using Monoid = typename Stage::Monoid;
  const int64_t core = AscendC::GetBlockIdx();
  const int64_t groups = data.rGroupCnt;
  Shell<Data> shell(data, pipe, Stage::Counts());
  Tile<Data>& tile = shell.tile;

  if (!IsIdle(data)) {
    const int64_t group = core % groups;
    tile.Seek(A_AXES, core / groups);
    ReduceChunks<Stage>(shell, gm, ShareOf(group, data.rLoopCntTotal / groups, data.rLoopCntTotal % groups));
    Await<AscendC::HardEvent::V_MTE3>(pipe);
    for (uint32_t plane = 0; plane < Monoid::PLANES; ++plane) {
      const Box row = tile.OutputsOf(tile.DenseOutputs(data.partialOffset + (plane * groups + group) * data.aTotal));
      Copy<false>(shell.root.template Tensor<uint32_t>(plane), gm.workspace, row);
    }
  }
  AscendC::SyncAll();
  if (core >= data.aLoopCntTotal) return;

  tile.Seek(A_AXES, core);
  for (uint32_t plane = 0; plane < Monoid::PLANES; ++plane) {
    Box rows = tile.OutputsOf(tile.DenseOutputs(data.partialOffset + plane * groups * data.aTotal));
    rows.Add({static_cast<uint32_t>(groups), data.aTotal, shell.root.words});
    Copy<true>(shell.states.template Tensor<uint32_t>(plane), gm.workspace, rows);
  }
  Await<AscendC::HardEvent::MTE2_V>(pipe);
  ReduceRows<Monoid>(shell.states, static_cast<uint32_t>(groups), shell.root.words);
  Move<Monoid>(shell.root, shell.states, tile.Outputs());
  FinishOutputs<Stage>(shell, gm);
}

/// IS_GROUP comes from the TilingKey, and means that at least one of the operator's reductions uses Group.
template <class Stage, bool IS_GROUP, class Tensors, class Data>
__aicore__ inline void RunFold(const Tensors& gm, const Data& data, AscendC::TPipe& pipe) {
  if constexpr (IS_GROUP) {
    if (data.rGroupCnt > 0) return RunGroup<Stage>(gm, data, pipe);
  }
  RunBase<Stage>(gm, data, pipe);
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

/// Block and carry: each R chunk is scanned by itself, from the carry that the chunk before it has left in the root.
template <class Stage, class Tensors, class Data>
__aicore__ inline void RunScan(const Tensors& gm, const Data& data, AscendC::TPipe& pipe) {
  if (IsIdle(data)) return;
  Shell<Data> shell(data, pipe, Stage::Counts());
  for (Share own = OwnChunks(data); own.begin < own.end; ++own.begin) {
    shell.tile.Seek(A_AXES, own.begin);
    LoadPostInputs<Stage>(shell, gm);
    Stage::BeginCarry(shell);
    shell.postIn.Free();
    for (int64_t i = 0; i < data.rLoopCntTotal; ++i) {
      shell.tile.Seek(R_AXES, Stage::IS_REVERSED ? data.rLoopCntTotal - 1 - i : i);
      LoadElements<Stage>(shell, gm);
      shell.out.Alloc();
      Stage::Compute(shell);
      StoreElements<Stage>(shell, gm);
    }
  }
}

/// Each tile holds all of R, so one read of it serves several reductions and the steps between them.
template <class Stage, class Tensors, class Data>
__aicore__ inline void RunResident(const Tensors& gm, const Data& data, AscendC::TPipe& pipe) {
  if (IsIdle(data)) return;
  Shell<Data> shell(data, pipe, Stage::Counts());
  for (Share own = OwnChunks(data); own.begin < own.end; ++own.begin) {
    shell.tile.Seek(A_AXES, own.begin);
    LoadElements<Stage>(shell, gm);
    LoadPostInputs<Stage>(shell, gm);
    shell.out.Alloc();
    shell.postOut.Alloc();
    Stage::Compute(shell);
    StoreElements<Stage>(shell, gm);
    StoreOutputs<Stage>(shell, gm);
  }
}

}  // namespace tilefold::kit

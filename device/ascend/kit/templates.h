// The loops that all kernels share. A generated Stage says how large its planes are, and has the steps for one tile:
// copy in, compute and copy out. A axes are kept and R axes reduced; a *chunk* is a tile's range along one of the two
// kinds.

#pragma once

#include "shell.h"

namespace tilefold::kit {

struct Share {
  int64_t begin = 0;
  int64_t end = 0;
};

/// The first `bigCount` takers get one more than the others.
__aicore__ inline Share ShareOf(int64_t taker, int64_t smallShare, int64_t bigCount) {
  return {taker * smallShare + MinOf(taker, bigCount), (taker + 1) * smallShare + MinOf(taker + 1, bigCount)};
}

/// A *deal* hands a core its chunks, in runs. This one has a single run for each core. A stage that a Cube feeds has
/// another.
class EvenDeal {
 public:
  /// Gives false if there are no more. A map has several `parts` of each A chunk, and numbers all the first parts
  /// first.
  template <class Data>
  __aicore__ inline bool Next(const Data& data, Share& own, int64_t /*parts*/) {
    own = ShareOf(AscendC::GetBlockIdx(), data.aSmallCoreLoopCnt, data.aBigCoreCnt);
    return runs_++ == 0;
  }

 private:
  int32_t runs_ = 0;
};

/// Asks the deal for another run once `own` is used up.
template <class Deal, class Data>
__aicore__ inline bool HasMore(Deal& deal, const Data& data, Share& own, int64_t parts = 1) {
  while (own.begin >= own.end) {
    if (!deal.Next(data, own, parts)) return false;
  }
  return true;
}

template <class Data>
__aicore__ inline bool IsIdle(const Data& data) {
  return AscendC::GetBlockIdx() >= data.usedCoreNum;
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

/// Loads the shared arrays for the tile's R chunk. The caller frees `shell.shared`.
template <class Stage, class Tensors, class Data>
__aicore__ inline void LoadShared(Shell<Data>& shell, const Tensors& gm) {
  shell.shared.Alloc();
  Stage::CopyInShared(shell, gm);
  shell.Receive(shell.shared);
}

template <class Stage, class Tensors, class Data>
__aicore__ inline void LoadPostInputs(Shell<Data>& shell, const Tensors& gm) {
  shell.postIn.Alloc();
  Stage::CopyInPost(shell, gm);
  shell.Receive(shell.postIn);
}

/// The work on a tile that has a result for each element.
template <class Stage, class Tensors, class Data, class TileType>
__aicore__ inline void TransformElements(Shell<Data, TileType>& shell, const Tensors& gm) {
  LoadElements<Stage>(shell, gm);
  shell.out.Alloc();
  Stage::Compute(shell);
  shell.in.Free();
  Stage::PrepareOut(shell);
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

/// Element by element. Tiles are independent along the R axes too, which here are the axes of a broadcast row, or one
/// along which an array is transposed. A core's tiles mostly have one R chunk, so it loads the shared arrays once.
template <class Stage, class Tensors, class Data, class Deal = EvenDeal>
__aicore__ inline void RunMap(const Tensors& gm, const Data& data, AscendC::TPipe& pipe, Deal deal = {}) {
  if (IsIdle(data)) return;
  Shell<Data> shell(data, pipe, Stage::Bytes());
  for (Share own; HasMore(deal, data, own, data.rLoopCntTotal);) {
    const int64_t rChunk = own.begin / data.aLoopCntTotal;
    shell.tile.Seek(R_AXES, rChunk);
    LoadShared<Stage>(shell, gm);
    for (; own.begin < MinOf(own.end, (rChunk + 1) * data.aLoopCntTotal); ++own.begin) {
      shell.tile.Seek(A_AXES, own.begin % data.aLoopCntTotal);
      LoadPostInputs<Stage>(shell, gm);
      TransformElements<Stage>(shell, gm);
      shell.postIn.Free();
    }
    shell.shared.Free();
  }
}

/// Each tile holds all of R, so one read of it serves several reductions and the steps between them.
template <class Stage, class Tensors, class Data, class Deal = EvenDeal>
__aicore__ inline void RunResident(const Tensors& gm, const Data& data, AscendC::TPipe& pipe, Deal deal = {}) {
  if (IsIdle(data)) return;
  Shell<Data> shell(data, pipe, Stage::Bytes());
  LoadShared<Stage>(shell, gm);
  Stage::ComputeShared(shell);
  for (Share own; HasMore(deal, data, own); ++own.begin) {
    shell.tile.Seek(A_AXES, own.begin);
    LoadPostInputs<Stage>(shell, gm);
    shell.postOut.Alloc();
    TransformElements<Stage>(shell, gm);
    StoreOutputs<Stage>(shell, gm);
  }
  shell.shared.Free();
}

}  // namespace tilefold::kit

// A stage's buffers on one core, and the copies into and out of them.

#pragma once

#include "sweeps.h"
#include "transposes.h"

namespace tilefold::kit {

/// For each of a Shell's buffers, the bytes that one value takes in all its planes.
struct Footprint {
  uint32_t in = 0, work = 0, states = 0, prefixes = 0, out = 0;
  uint32_t shared = 0, sharedWork = 0;
  uint32_t postIn = 0, postWork = 0, root = 0, postOut = 0;
};

template <class Data, class TileType = Tile<Data>>
class Shell {
 public:
  using Inbox = Queued<AscendC::TPosition::VECIN>;
  using Outbox = Queued<AscendC::TPosition::VECOUT>;

  /// Each plane of `root` has room for `rootRows` tiles of outputs.
  __aicore__ inline Shell(const Data& data, AscendC::TPipe& pipe, Footprint bytes, int64_t rootRows = 1)
      : data(data), pipe(pipe), tile(data), copier(pipe) {
    in.Init(pipe, bytes.in, data.preBufSize, data.bufferNum);
    out.Init(pipe, bytes.out, data.preBufSize, data.bufferNum);
    shared.Init(pipe, bytes.shared, data.sharedBufSize, data.rLoopCntTotal > 1 ? data.bufferNum : 1);
    postIn.Init(pipe, bytes.postIn, data.postBufSize, data.bufferNum);
    postOut.Init(pipe, bytes.postOut, data.postBufSize, data.bufferNum);
    work.Init(pipe, bytes.work, data.preBufSize);
    states.Init(pipe, bytes.states, data.preBufSize);
    prefixes.Init(pipe, bytes.prefixes, data.preBufSize);
    spare_.Init(pipe, data.transposes && bytes.in + bytes.out > 0 ? TRANSPOSE_PLANES * WORD_BYTES : 0, data.preBufSize);
    sharedWork.Init(pipe, bytes.sharedWork, data.sharedBufSize);
    postWork.Init(pipe, bytes.postWork, data.postBufSize);
    root.Init(pipe, bytes.root, rootRows * data.postBufSize);
  }

  /// T is an unsigned integer of the element's size. An absent input reads as `fill`, repeated.
  template <class T>
  __aicore__ inline void Load(Inbox& planes, uint32_t plane, GM_ADDR array, int32_t operand, uint32_t fill = 0) {
    if (data.operands[operand].offset == ABSENT) return Defer({Deferred::FILL, plane, operand, sizeof(T), fill});
    Box box = tile.BoxOf(operand, LevelOf(planes));
    if (const Crosswise<T> crosswise(box, planes.count); Transposes(planes) && crosswise.Applies()) {
      crosswise.template Copy<true>(planes.template Tensor<T>(plane), array);
      return Defer({Deferred::TRANSPOSE, plane, operand, sizeof(T)});
    }
    if (sizeof(T) <= WORD_BYTES && box.runs[0].gmStride == 0 && box.runs[0].count > 1) {
      box.runs[0].count = 1;
      Defer({Deferred::REPEAT, plane, operand, sizeof(T)});
    }
    copier.Copy<true>(planes.template Tensor<T>(plane), array, box);
  }

  /// Loads an index array, which is not in memory: each element's value is its offset.
  __aicore__ inline void Count(uint32_t plane, int32_t operand) { Defer({Deferred::COUNT, plane, operand}); }

  /// Waits for the copies, and then finishes the operands that no copy provides as they are wanted: absent, transposed,
  /// broadcast and index arrays.
  __aicore__ inline void Receive(Inbox& planes) {
    planes.HandOver();
    while (deferredCount_ > 0) {
      const Deferred& task = deferred_[--deferredCount_];
      const Words plane = planes.template Tensor<int32_t>(task.plane);
      if (task.kind == Deferred::FILL) Fill(plane, task.fill, planes.count * task.bytes / WORD_BYTES);
      if (task.kind == Deferred::REPEAT)
        copier.RepeatFirstElements(plane, task.bytes, tile.BoxOf(task.operand, LevelOf(planes)));
      if (task.kind == Deferred::COUNT) CountUp(plane, tile.BoxOf(task.operand, LevelOf(planes)));
      if (task.kind == Deferred::TRANSPOSE && task.bytes == 2)
        Rearrange<true, uint16_t>(planes, task.plane, task.operand);
      if (task.kind == Deferred::TRANSPOSE && task.bytes == 4)
        Rearrange<true, uint32_t>(planes, task.plane, task.operand);
    }
  }

  /// Call it for each plane of `out`, before they are handed over to the copies.
  template <class T>
  __aicore__ inline void PrepareStore(uint32_t plane, int32_t operand) {
    if (Transposes(out)) Rearrange<false, T>(out, plane, operand);
  }

  template <class T>
  __aicore__ inline void Store(Outbox& planes, uint32_t plane, GM_ADDR array, int32_t operand) {
    const Box box = tile.BoxOf(operand, LevelOf(planes));
    if (const Crosswise<T> crosswise(box, planes.count); Transposes(planes) && crosswise.Applies())
      return crosswise.template Copy<false>(planes.template Tensor<T>(plane), array);
    copier.Copy<false>(planes.template Tensor<T>(plane), array, box);
  }

  const Data& data;
  AscendC::TPipe& pipe;
  TileType tile;
  Copier copier;
  // Planes with a value for each element. A scan turns `states` into `prefixes`.
  Inbox in;
  Scratch work, states, prefixes;
  Outbox out;
  // Planes with a value for each step along R, which all outputs share.
  Inbox shared;
  Scratch sharedWork;
  // Planes with a value for each output. `root` holds a reduction's states and its cache tree, or a scan's carry.
  Inbox postIn;
  Scratch postWork, root;
  Outbox postOut;

 private:
  /// The part of a load that the vector unit does, once the copies have arrived.
  struct Deferred {
    enum Kind : uint8_t { FILL, REPEAT, COUNT, TRANSPOSE };

    Kind kind = FILL;
    uint32_t plane = 0;
    int32_t operand = 0;
    uint32_t bytes = 0;  ///< Of an element.
    uint32_t fill = 0;
  };

  __aicore__ inline void Defer(Deferred task) { deferred_[deferredCount_++] = task; }

  __aicore__ inline Level LevelOf(const Planes& planes) const {
    if (&planes == &shared) return Level::SHARED;
    return &planes == &in || &planes == &out ? Level::ELEMENTS : Level::OUTPUTS;
  }

  __aicore__ inline bool Transposes(const Planes& planes) const {
    return data.transposes && LevelOf(planes) == Level::ELEMENTS;
  }

  template <bool IS_LOAD, class T>
  __aicore__ inline void Rearrange(const Planes& planes, uint32_t plane, int32_t operand) {
    if constexpr (Slabs<T>::IS_POSSIBLE) {
      const Crosswise<T> crosswise(tile.BoxOf(operand, Level::ELEMENTS), planes.count);
      if (crosswise.Applies()) crosswise.template Rearrange<IS_LOAD>(planes.Tensor<T>(plane), spare_, tile.Elements());
    }
  }

  static __aicore__ inline void CountUp(const Words& plane, const Box& box) {
    for (uint32_t i = 0; i < box.Count(2); ++i) {
      const Offsets at = box.Locate(2, i);
      CountRows(plane[at.ub], static_cast<uint32_t>(at.gm), box.runs[1], box.runs[0]);
    }
  }

  Scratch spare_;
  Deferred deferred_[Data::OPERANDS] = {};
  int32_t deferredCount_ = 0;
};

}  // namespace tilefold::kit

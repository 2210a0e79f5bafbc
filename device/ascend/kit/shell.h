// A stage's buffers on one core, and the copies into and out of them.

#pragma once

#include "planes.h"
#include "tile.h"

namespace tilefold::kit {

struct PlaneCounts {
  uint32_t in, work, states, pair, out;
  uint32_t postIn, postWork, root, postOut;
};

template <class Data, class TileType = Tile<Data>>
class Shell {
 public:
  using Inbox = Queued<AscendC::TPosition::VECIN>;
  using Outbox = Queued<AscendC::TPosition::VECOUT>;

  __aicore__ inline Shell(const Data& data, AscendC::TPipe& pipe, PlaneCounts counts) : data(data), tile(data) {
    in.Init(pipe, counts.in, data.preBufSize, data.bufferNum);
    out.Init(pipe, counts.out, data.preBufSize, data.bufferNum);
    postIn.Init(pipe, counts.postIn, data.postBufSize, data.bufferNum);
    postOut.Init(pipe, counts.postOut, data.postBufSize, data.bufferNum);
    work.Init(pipe, counts.work, data.preBufSize);
    states.Init(pipe, counts.states, data.preBufSize);
    pair.Init(pipe, counts.pair, data.preBufSize);
    postWork.Init(pipe, counts.postWork, data.postBufSize);
    // A cache tree's first level is also its root.
    const auto cached = static_cast<uint32_t>(data.cacheBufUbSize / data.postBufSize);
    root.Init(pipe, cached > 0 ? cached : counts.root, data.postBufSize);
  }

  /// T is an unsigned integer of the element's size. An absent input reads as `fill`, repeated.
  template <class T>
  __aicore__ inline void Load(Inbox& planes, uint32_t plane, GM_ADDR array, int32_t operand, uint32_t fill = 0) {
    if (data.operands[operand].offset == ABSENT) return Defer({Deferred::FILL, plane, operand, fill});
    Box box = BoxOf(planes, operand);
    if (sizeof(T) <= sizeof(uint32_t) && box.runs[0].gmStride == 0 && box.runs[0].count > 1) {
      box.runs[0].count = 1;
      Defer({Deferred::REPEAT, plane, operand, sizeof(T)});
    }
    Copy<true>(planes.template Tensor<T>(plane), array, box);
  }

  /// Loads an index array, which is not in memory: each element's value is its offset.
  __aicore__ inline void Count(uint32_t plane, int32_t operand) { Defer({Deferred::COUNT, plane, operand, 0}); }

  /// Waits for the copies, and then fills in the operands that no copy provides: absent, broadcast and index arrays.
  __aicore__ inline void Receive(Inbox& planes) {
    planes.HandOver();
    while (deferredCount_ > 0) {
      const Deferred& task = deferred_[--deferredCount_];
      __ubuf__ uint32_t* const plane = planes.template At<uint32_t>(task.plane);
      if (task.kind == Deferred::FILL) Fill(plane, task.value, {1, 0, 0, planes.words});
      if (task.kind == Deferred::REPEAT)
        RepeatFirstElements(plane, task.value, tile.RowsOf(task.operand, &planes == &in));
      if (task.kind == Deferred::COUNT) CountUp(plane, BoxOf(planes, task.operand));
    }
  }

  template <class T>
  __aicore__ inline void Store(GM_ADDR array, int32_t operand, Outbox& planes, uint32_t plane) {
    Copy<false>(planes.template Tensor<T>(plane), array, BoxOf(planes, operand));
  }

  /// Broadcasts each output to all the elements that were reduced into it.
  __aicore__ inline void Spread(__ubuf__ uint32_t* elements, __ubuf__ uint32_t* outputs) {
    if (tile.IsTailR()) {
      asc_vf_call<RepeatElementVf<uint32_t, Reg::LoadDist::DIST_BRC_B32>>(
          elements, outputs, 1U, static_cast<uint16_t>(tile.Outputs()), tile.Unit(R_AXES));
    } else {
      asc_vf_call<RepeatRowVf>(elements, outputs, static_cast<uint16_t>(tile.Valid(R_AXES)), tile.Unit(A_AXES));
    }
  }

  const Data& data;
  TileType tile;
  // Planes with a word per element. `pair` holds a second chunk's states, or a scan's results.
  Inbox in;
  Scratch work, states, pair;
  Outbox out;
  // Planes with a word per output. `root` holds a reduction's states and its cache tree, or a scan's carry.
  Inbox postIn;
  Scratch postWork, root;
  Outbox postOut;

 private:
  /// The part of a load that the vector unit does, once the copies have arrived.
  struct Deferred {
    enum Kind : uint8_t { FILL, REPEAT, COUNT };

    Kind kind;
    uint32_t plane;
    int32_t operand;
    uint32_t value;
  };

  __aicore__ inline void Defer(Deferred task) { deferred_[deferredCount_++] = task; }

  __aicore__ inline Box BoxOf(const Planes& planes, int32_t operand) const {
    return tile.BoxOf(operand, &planes == &in || &planes == &out);
  }

  static __aicore__ inline void RepeatFirstElements(__ubuf__ uint32_t* plane, uint32_t bytes, Block block) {
    if (bytes == sizeof(uint8_t)) RepeatIn<uint8_t, Reg::LoadDist::DIST_BRC_B8>(plane, block.rows, block.pitch);
    if (bytes == sizeof(uint16_t)) RepeatIn<uint16_t, Reg::LoadDist::DIST_BRC_B16>(plane, block.rows, block.pitch);
    if (bytes == sizeof(uint32_t)) RepeatIn<uint32_t, Reg::LoadDist::DIST_BRC_B32>(plane, block.rows, block.pitch);
  }

  template <class T, Reg::LoadDist BROADCAST>
  static __aicore__ inline void RepeatIn(__ubuf__ uint32_t* plane, uint16_t rows, uint32_t pitch) {
    asc_vf_call<RepeatElementVf<T, BROADCAST>>((__ubuf__ T*)plane, (__ubuf__ T*)plane, pitch, rows, pitch);
  }

  static __aicore__ inline void CountUp(__ubuf__ uint32_t* plane, const Box& box) {
    const Run row = box.runs[0];
    const Run rows = box.runs[1];
    for (uint32_t i = 0; i < box.Count(2); ++i) {
      const Offsets at = box.Locate(2, i);
      asc_vf_call<CountVf>(plane + at.ub, static_cast<uint32_t>(at.gm), static_cast<uint32_t>(rows.gmStride),
                           static_cast<uint32_t>(row.gmStride), static_cast<uint16_t>(rows.count), rows.ubStride,
                           row.count);
    }
  }

  Deferred deferred_[Data::OPERANDS] = {};
  int32_t deferredCount_ = 0;
};

}  // namespace tilefold::kit

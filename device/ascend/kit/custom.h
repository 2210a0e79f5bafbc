// Runs the body of a custom operation. Each core takes its own tiles of the parallel axes.

#pragma once

#include "bodies.h"
#include "templates.h"
#include "tile_view.h"

namespace tilefold::kit {

/// Joins two 32-bit words into a 64-bit integer.
template <class T>
__aicore__ inline T Joined(uint32_t low, uint32_t high) {
  return static_cast<T>(uint64_t{high} << 32 | low);
}

/// The tile of a custom stage. An array's *layout* is a bit mask of the stage's axes that it has. `Stage::LayoutOf`
/// gives each operand's layout, and `Stage::WHOLE` the axes that a tile must hold entirely.
template <class Data, class Stage>
class BoundTile {
 public:
  __aicore__ inline explicit BoundTile(const Data& data) : data_(data) {}

  /// Takes as many of these rows as one tile can, and gives their number.
  __aicore__ inline int64_t Seek(Share rows) {
    int64_t taken = 1;
    int64_t rest = rows.begin;
    for (int32_t axis = data_.axisNum - 1; axis >= 0; --axis) {
      const int64_t extent = data_.axisShape[axis];
      const bool isWhole = axis > data_.aSplitIdx || Has(Stage::WHOLE, axis);
      origin_[axis] = isWhole ? 0 : rest % extent;
      if (!isWhole) rest /= extent;
      lengths_[axis] = room_[axis] = static_cast<uint32_t>(isWhole ? extent : 1);
      if (axis != data_.aSplitIdx) continue;
      taken = MinOf(MinOf(data_.aUbFactor, extent - origin_[axis]), rows.end - rows.begin);
      room_[axis] = static_cast<uint32_t>(data_.aUbFactor);
      lengths_[axis] = static_cast<uint32_t>(taken);
    }
    return taken;
  }

  /// The size of a plane with this layout, including the padding between rows.
  __aicore__ inline uint32_t Elements(uint32_t layout = 0) const {
    return layout == 0 ? 1 : lengths_[__builtin_ctz(layout)] * Step(layout, __builtin_ctz(layout));
  }

  template <uint32_t LAYOUT, class T>
  __aicore__ inline TileView<T, __builtin_popcount(LAYOUT)> View(const AscendC::LocalTensor<T>& plane) const {
    TileView<T, __builtin_popcount(LAYOUT)> view = {(__ubuf__ T*)plane.GetPhyAddr(), {}, {}, plane};
    for (int32_t axis = 0, dimension = 0; axis < data_.axisNum; ++axis) {
      if (!Has(LAYOUT, axis)) continue;
      view.shape[dimension] = lengths_[axis];
      view.strides[dimension++] = Step(LAYOUT, axis);
    }
    return view;
  }

  __aicore__ inline Box BoxOf(int32_t operand, Level /*level*/) const {
    const uint32_t layout = Stage::LayoutOf(operand);
    const OperandData<Data::RANK>& array = data_.operands[operand];
    Box box;
    box.offset = array.offset;
    for (int32_t axis = data_.axisNum - 1; axis >= 0; --axis) {
      box.offset += origin_[axis] * array.axisStride[axis];
      if (Has(layout, axis)) box.Add({lengths_[axis], array.axisStride[axis], Step(layout, axis)});
    }
    if (layout == 0) box.Add({1, 1, 1});
    return box;
  }

 private:
  static __aicore__ inline bool Has(uint32_t axes, int32_t axis) { return (axes >> axis & 1U) != 0; }

  __aicore__ inline uint32_t Pitch(uint32_t layout) const {
    return CeilAlign(room_[31 - __builtin_clz(layout)], static_cast<uint32_t>(data_.rowPitch));
  }

  __aicore__ inline uint32_t Step(uint32_t layout, int32_t axis) const {
    uint32_t step = 1;
    for (int32_t inner = axis + 1; inner < data_.axisNum; ++inner) {
      if (Has(layout, inner)) step *= layout >> inner == 1 ? Pitch(layout) : room_[inner];
    }
    return step;
  }

  const Data& data_;
  int64_t origin_[Data::RANK] = {};
  uint32_t lengths_[Data::RANK] = {};
  uint32_t room_[Data::RANK] = {};  ///< A short tile keeps the layout of a whole one.
};

/// The deal's chunks are rows of the parallel axes. The copies, the steps before the body, the body, the steps after it
/// and the stores all take the same tile.
template <class Stage, class Tensors, class Data, class Deal = EvenDeal>
__aicore__ inline void RunCustom(const Tensors& gm, const Data& data, AscendC::TPipe& pipe, Deal deal = {}) {
  if (IsIdle(data)) return;
  Shell<Data, BoundTile<Data, Stage>> shell(data, pipe, Stage::Bytes());
  for (Share own; HasMore(deal, data, own);) {
    own.begin += shell.tile.Seek(own);
    TransformElements<Stage>(shell, gm);
  }
}

}  // namespace tilefold::kit

// Where a tile lies in the arrays, and how it is laid out in the Unified Buffer.

#pragma once

#include "boxes.h"
#include "tiling_data.h"

namespace tilefold::kit {

constexpr int32_t A_AXES = 0;
constexpr int32_t R_AXES = 1;

/// What a plane has a value for. A *shared* array, such as a norm's weight, is the same for every output.
enum class Level : uint8_t { ELEMENTS, SHARED, OUTPUTS };

/// If the last axis is kept, each of a shared array's values starts a block, so that a copy can put it there.
constexpr uint32_t SHARED_PITCH = 16;

/// A tile is [A][R] if the last axis is reduced, and otherwise [R][A]. The last axis is padded to `rowPitch`, and a
/// partial chunk keeps the layout of a whole one. Its outputs are laid out as its A axes are.
template <class Data>
class Tile {
 public:
  using Operand = OperandData<Data::RANK>;

  __aicore__ inline explicit Tile(const Data& data)
      : data_(data), last_(data.axisNum - 1), aSplit_(data.aSplitIdx), aFactor_(data.aUbFactor) {
    for (int32_t kind = A_AXES; kind <= R_AXES; ++kind) {
      units_[kind] = 1;
      for (int32_t axis = Innermost(kind); axis >= 0; axis -= 2) {
        steps_[axis] = units_[kind];
        if (axis < Split(kind)) continue;
        const int64_t size = axis == Split(kind) ? Factor(kind) : data.axisShape[axis];
        units_[kind] *= static_cast<uint32_t>(axis == last_ ? data.rowPitch : size);
      }
      Seek(kind, 0);
    }
  }

  /// Chunks are numbered in row-major order.
  __aicore__ inline void Seek(int32_t kind, int64_t chunk) {
    for (int32_t axis = Innermost(kind); axis >= 0; axis -= 2) {
      const int64_t extent = data_.axisShape[axis];
      const int64_t size = axis > Split(kind) ? extent : (axis == Split(kind) ? Factor(kind) : 1);
      const int64_t chunks = CeilDiv(extent, size);
      origin_[axis] = chunk % chunks * size;
      lengths_[axis] = static_cast<uint32_t>(MinOf(size, extent - origin_[axis]));
      chunk /= chunks;
    }
  }

  /// Cuts each A chunk into at most `pieces` shorter ones, of at least a block of outputs. Gives their number in all.
  __aicore__ inline int64_t Narrow(int64_t pieces) {
    while (aFactor_ == 1 && aSplit_ + 2 <= last_) aFactor_ = data_.axisShape[aSplit_ += 2];
    aFactor_ = MinOf(MaxOf<int64_t>(CeilDiv(aFactor_, pieces), CeilDiv(BLOCK_WORDS, steps_[aSplit_])), aFactor_);
    int64_t chunks = CeilDiv(data_.axisShape[aSplit_], aFactor_);
    for (int32_t axis = 0; axis < aSplit_; axis += 2) chunks *= data_.axisShape[axis];
    return chunks;
  }

  __aicore__ inline bool IsTailR() const { return last_ % 2 == R_AXES; }
  /// Unit is a full tile's size along the A or the R axes, with padding. Valid is how much of it this chunk uses.
  __aicore__ inline uint32_t Unit(int32_t kind) const { return units_[kind]; }
  __aicore__ inline uint32_t Valid(int32_t kind) const { return lengths_[Split(kind)] * steps_[Split(kind)]; }
  __aicore__ inline uint32_t RowLength() const { return lengths_[last_]; }
  __aicore__ inline uint32_t RowPitch() const { return static_cast<uint32_t>(data_.rowPitch); }
  /// Both count the padding between rows.
  __aicore__ inline uint32_t Outputs() const { return Valid(A_AXES); }
  __aicore__ inline uint32_t Elements() const {
    const int32_t inner = last_ % 2;
    return (Valid(1 - inner) - 1) * units_[inner] + Valid(inner);
  }
  __aicore__ inline uint32_t SharedValues() const { return Valid(R_AXES) * (IsTailR() ? 1 : SHARED_PITCH); }

  /// A scan runs along the rows if R is last, and otherwise down the columns.
  __aicore__ inline Block ScanBlock() const {
    if (IsTailR()) return {static_cast<uint16_t>(Outputs()), Unit(R_AXES), RowLength()};
    return {static_cast<uint16_t>(Valid(R_AXES)), Unit(A_AXES), Outputs()};
  }

  __aicore__ inline Box BoxOf(int32_t operand, Level level) const {
    const Operand& array = data_.operands[operand];
    if (level == Level::SHARED) return SharedOf(array);
    return level == Level::ELEMENTS ? ElementsOf(array) : OutputsOf(array);
  }

  __aicore__ inline Box ElementsOf(const Operand& operand) const {
    const int32_t inner = last_ % 2;
    Box box = BoxAt(operand);
    for (int32_t axis = last_; axis >= 0; axis -= 2) box.Add({lengths_[axis], operand.axisStride[axis], steps_[axis]});
    for (int32_t axis = last_ - 1; axis >= 0; axis -= 2)
      box.Add({lengths_[axis], operand.axisStride[axis], steps_[axis] * units_[inner]});
    return box;
  }

  __aicore__ inline Box SharedOf(const Operand& operand) const {
    Box box = BoxAt(operand);
    if (!IsTailR()) box.Add({1, 0, 1});
    for (int32_t axis = Innermost(R_AXES); axis >= 0; axis -= 2)
      box.Add({lengths_[axis], operand.axisStride[axis], steps_[axis] * (IsTailR() ? 1 : SHARED_PITCH)});
    return box;
  }

  /// With R last the outputs are one row, and the tiling guarantees that they are evenly spaced in the array.
  __aicore__ inline Box OutputsOf(const Operand& operand) const {
    Box box = BoxAt(operand);
    int32_t axis = Innermost(A_AXES);
    if (IsTailR()) {
      while (axis > 0 && data_.axisShape[axis] == 1) axis -= 2;
      box.Add({Outputs(), operand.axisStride[axis], 1});
      return box;
    }
    for (; axis >= 0; axis -= 2) box.Add({lengths_[axis], operand.axisStride[axis], steps_[axis]});
    return box;
  }

  /// An array that has all the outputs, in the pattern's order.
  __aicore__ inline Operand DenseOutputs(int64_t offset) const {
    Operand dense = {offset, {}};
    int64_t stride = 1;
    for (int32_t axis = Innermost(A_AXES); axis >= 0; axis -= 2) {
      dense.axisStride[axis] = stride;
      stride *= data_.axisShape[axis];
    }
    return dense;
  }

 private:
  __aicore__ inline int32_t Innermost(int32_t kind) const { return last_ - (last_ + kind) % 2; }
  __aicore__ inline int32_t Split(int32_t kind) const { return kind == A_AXES ? aSplit_ : data_.rSplitIdx; }
  __aicore__ inline int64_t Factor(int32_t kind) const { return kind == A_AXES ? aFactor_ : data_.rUbFactor; }

  __aicore__ inline Box BoxAt(const Operand& operand) const {
    Box box;
    box.offset = operand.offset;
    for (int32_t axis = 0; axis <= last_; ++axis) box.offset += origin_[axis] * operand.axisStride[axis];
    return box;
  }

  const Data& data_;
  int32_t last_;
  int32_t aSplit_;
  int64_t aFactor_;
  uint32_t units_[2] = {};
  uint32_t steps_[Data::RANK] = {};  ///< Each axis's stride in the tile, counting only axes of its own kind.
  int64_t origin_[Data::RANK] = {};
  uint32_t lengths_[Data::RANK] = {};
};

}  // namespace tilefold::kit

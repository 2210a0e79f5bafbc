#include "backend/ascend/plan/axis_order.h"

#include <algorithm>

#include "shape/canonical.h"

namespace tilefold {
namespace {

bool runs_backwards(const Extent& stride) { return stride.hint() < 0; }

}  // namespace

bool face_forwards(VectorStage& stage) {
  if (auto* scan = std::get_if<ScanLoop>(&stage.loop)) {
    scan->is_reversed = std::ranges::any_of(stage.operands, [&](const VectorOperand& x) {
      return x.place.area == Area::Out && std::ranges::any_of(x.strides.at(list_of(stage.reduced)), runs_backwards);
    });
    for (VectorOperand& x : stage.operands)
      reverse_axes(stage.shape, scan->is_reversed ? stage.reduced : AxisSet(), x.offset, x.strides);
  }
  return std::ranges::none_of(stage.operands, [](const VectorOperand& x) {
    return x.buffer != Operand::kIndex && std::ranges::any_of(x.strides, runs_backwards);
  });
}

void order_axes(VectorStage& stage, bool keeps_reduced_order) {
  std::vector<Dims> strides;
  for (const VectorOperand& operand : stage.operands) {
    if (operand.buffer != Operand::kIndex) strides.push_back(operand.strides.hints());
  }
  const Dims order = sweep_order(stage.shape.hints(), strides, keeps_reduced_order ? stage.reduced : AxisSet());
  const AxisSet reduced = stage.reduced;
  for (int64_t axis = 0; axis < order.size(); ++axis) stage.reduced[axis] = reduced[order[axis]];
  stage.shape = stage.shape.at(order);
  for (VectorOperand& operand : stage.operands) operand.strides = operand.strides.at(order);
}

}  // namespace tilefold

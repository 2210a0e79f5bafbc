#include "backend/ascend/plan/device_axes.h"

#include <algorithm>

#include "shape/canonical.h"

namespace tilefold {
namespace {

bool runs_backwards(const Extent& stride) { return stride.hint() < 0; }

}  // namespace

bool face_forwards(DeviceStage& stage) {
  if (auto* scan = std::get_if<ScanLoop>(&stage.loop)) {
    scan->is_reversed = std::ranges::any_of(stage.operands, [&](const DeviceOperand& x) {
      return x.place.area == Area::Out && std::ranges::any_of(x.strides.at(list_of(stage.reduced)), runs_backwards);
    });
    for (DeviceOperand& x : stage.operands)
      reverse_axes(stage.shape, scan->is_reversed ? stage.reduced : AxisSet(), x.offset, x.strides);
  }
  return std::ranges::none_of(stage.operands, [](const DeviceOperand& x) {
    return x.buffer != Operand::kIndex && std::ranges::any_of(x.strides, runs_backwards);
  });
}

void order_axes(DeviceStage& stage, bool keeps_reduced_order) {
  std::vector<Dims> strides;
  for (const DeviceOperand& operand : stage.operands) {
    if (operand.buffer != Operand::kIndex) strides.push_back(operand.strides.hints());
  }
  const Dims order = sweep_order(stage.shape.hints(), strides, keeps_reduced_order ? stage.reduced : AxisSet());
  const AxisSet reduced = stage.reduced;
  for (int64_t axis = 0; axis < order.size(); ++axis) stage.reduced[axis] = reduced[order[axis]];
  stage.shape = stage.shape.at(order);
  for (DeviceOperand& operand : stage.operands) operand.strides = operand.strides.at(order);
}

}  // namespace tilefold

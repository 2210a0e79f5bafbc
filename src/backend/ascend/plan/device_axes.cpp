#include "backend/ascend/plan/device_axes.h"

#include <algorithm>

#include "shape/canonical.h"

namespace tilefold {
namespace {

/// The kernel IR reverses a scan by its strides. Copies only run forwards, so here the scan turns round instead.
void turn_round(DeviceStage& stage, WordScan& scan) {
  const Dims axes = list_of(stage.reduced);
  scan.is_reversed = std::ranges::any_of(stage.operands, [&](const DeviceOperand& x) {
    return x.place.area == Area::Out && std::ranges::any_of(axes, [&](int64_t axis) { return x.strides[axis] < 0; });
  });
  if (!scan.is_reversed) return;
  for (DeviceOperand& operand : stage.operands) {
    for (const int64_t axis : axes) {
      operand.offset += operand.strides[axis] * std::max<int64_t>(stage.shape[axis] - 1, 0);
      operand.strides[axis] *= -1;
    }
  }
}

}  // namespace

bool face_forwards(DeviceStage& stage) {
  if (stage.scan) turn_round(stage, *stage.scan);
  return std::ranges::none_of(stage.operands, [](const DeviceOperand& x) {
    return x.buffer != Operand::kIndex && std::ranges::any_of(x.strides, [](int64_t stride) { return stride < 0; });
  });
}

void order_axes(DeviceStage& stage, bool keeps_reduced_order) {
  std::vector<Dims> strides;
  for (const DeviceOperand& operand : stage.operands) {
    if (operand.buffer != Operand::kIndex) strides.push_back(operand.strides);
  }
  const Dims order = sweep_order(stage.shape, strides, keeps_reduced_order ? stage.reduced : AxisSet());
  const auto reordered = [&](const Dims& values) {
    Dims moved;
    for (const int64_t axis : order) moved.push_back(values[axis]);
    return moved;
  };
  const AxisSet reduced = stage.reduced;
  for (int64_t axis = 0; axis < order.size(); ++axis) stage.reduced[axis] = reduced[order[axis]];
  stage.shape = reordered(stage.shape);
  for (DeviceOperand& operand : stage.operands) operand.strides = reordered(operand.strides);
}

}  // namespace tilefold

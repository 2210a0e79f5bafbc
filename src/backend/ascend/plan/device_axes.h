#pragma once

#include "backend/ascend/plan/device_stage.h"

namespace tilefold {

/// Turns a reverse scan round. Gives whether every operand then runs forwards, as a device's copies must.
bool face_forwards(DeviceStage& stage);

/// Puts the axes in the order of memory.
void order_axes(DeviceStage& stage, bool keeps_reduced_order);

}  // namespace tilefold

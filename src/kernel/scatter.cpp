#include "kernel/scatter.h"

namespace tilefold {

Axis group_axis_of(const Stage& stage) {
  Axis axis{stage.as<ScatterStage>()->group_count};
  for (int64_t i = 0; i < std::ssize(stage.operands); ++i)
    axis.stride_bytes.push_back(stage.outputs.touches(i) ? stage.operands[i].stride_bytes[list_of(stage.reduced)[0]]
                                                         : 0);
  return axis;
}

}  // namespace tilefold

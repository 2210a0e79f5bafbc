#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "kernel/program.h"

namespace tilefold {

/// A custom stage, together with the maps just before and after it that line up, element for element, with one of its
/// arguments. On Ascend, separate stages pass values through global memory, so these are lowered as one stage. In
/// `op(exp(x)) * 2`, the exponential, the body and the product then all work on one tile in local memory.
struct CustomRun {
  struct Member {
    Stage stage;     ///< With its axes changed to the custom stage's.
    AxisSet layout;  ///< For a map: which of those axes it has, not counting the batch axes.
  };

  size_t first = 0;  ///< The first member's index among the kernel's stages.
  std::vector<Member> members;
  std::set<int64_t> kept;  ///< The buffers that only the members use.
};

/// The run around stage `custom` of the kernel. It includes no stage before `earliest`.
CustomRun custom_run(const Kernel& kernel, size_t custom, size_t earliest);

}  // namespace tilefold

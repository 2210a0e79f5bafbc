#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "kernel/program.h"

namespace tilefold {

/// A custom stage with the maps just before and after it that can take its tile: those which line up, element for
/// element, with one of its arguments. It is for a device on which stages share no tile unless they are one.
struct CustomRun {
  struct Member {
    Stage stage;     ///< Restated on the custom stage's axes.
    AxisSet layout;  ///< For a map: those that it has, less the batch's.
  };

  size_t first = 0;  ///< Among the kernel's stages.
  std::vector<Member> members;
  std::set<int64_t> kept;  ///< The buffers that nothing else needs.
};

/// Around stage `custom`, and from stage `earliest` on.
CustomRun custom_run(const Kernel& kernel, size_t custom, size_t earliest);

}  // namespace tilefold

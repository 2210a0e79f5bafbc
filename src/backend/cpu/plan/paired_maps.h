// The last stage of a softmax does little but store, and so waits for memory, while its exponentials leave memory idle.
// A resident kernel therefore runs one tile's stores in the same loop as the next tile's exponentials:
//
//     max 0, exp 0, sum 0,   max 1, exp 1 + scale 0, sum 1,   max 2, exp 2 + scale 1, sum 2,   scale 2

#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backend/cpu/plan/kernel_tiling.h"
#include "kernel/program.h"

namespace tilefold::cpu {

struct PairedMaps {
  /// Where an operand of the pair comes from.
  struct Origin {
    bool is_of_last = false;  ///< If so, it is for the tile before.
    int64_t operand = 0;
  };

  size_t costly = 0;  ///< The index of the costly map in its kernel.
  /// Both maps as one. It may load an element of a local buffer, and then store another value there.
  std::shared_ptr<const Stage> stage;
  std::vector<Origin> origins;
};

/// Gives nothing unless the kernel's last stage is a cheap map with large results, whose local operands last until a
/// costly one, and each task has several tiles.
std::optional<PairedMaps> paired_maps(const Kernel& kernel, const KernelTiling& tiling);

}  // namespace tilefold::cpu

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernel/stage.h"
#include "tilefold/platform.h"

namespace tilefold {

/// A sweep's body cut into *vector functions*: chains of operations that pass values in registers. Whatever enters or
/// leaves a chain takes a buffer in local memory, from the chain that loads or makes it to the last that needs it.
/// Constants and scalars take none, and nor do states, which have a place of their own.
struct VectorFunctions {
  std::vector<std::vector<int>> chains;  ///< Instructions of the body.
  int64_t peak_buffers = 0;
  int64_t unfused_peak_buffers = 0;  ///< With every operation in a chain of its own.
};

/// Each chain is made as long as the platform allows, and then split at its widest fork until the buffers that are
/// alive during it number at most `most_buffers`: by default the unfused peak plus the platform's `spare_buffers`.
VectorFunctions partition(const Sweep& sweep, const Platform& platform, std::optional<int64_t> most_buffers = {});

}  // namespace tilefold

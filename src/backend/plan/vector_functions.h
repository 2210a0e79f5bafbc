#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "kernel/stage.h"
#include "tilefold/platform.h"

namespace tilefold {

/// A sweep's body cut into *vector functions*: chains of operations that pass values in registers. Whatever enters or
/// leaves a chain takes a buffer in local memory, from the chain that loads or makes it to the last that needs it.
/// Constants and scalars take none, and nor do states, which have a place of their own.
///
/// If only `tanh` has no instruction on registers, `tanh(x * a + b) * x` has three chains: [mul add], [tanh], [mul].
struct VectorFunctions {
  std::vector<std::vector<int>> chains;  ///< Instructions of the body.
  int64_t peak_buffers = 0;
  int64_t unfused_peak_buffers = 0;  ///< With every operation in a chain of its own.
};

/// What a chain may keep alive at once.
struct RegisterFile {
  int64_t vectors = 0;
  int64_t masks = 0;
};

/// For a processor that reads its operands where they lie.
inline constexpr int64_t kUnlimitedBuffers = std::numeric_limits<int64_t>::max();

/// Each chain is made as long as the platform allows, and then split at its widest fork until the buffers that are
/// alive during it number at most `max_buffers`: by default the unfused peak plus the platform's `spare_buffers`.
VectorFunctions partition(const Sweep& sweep, const Platform& platform, std::optional<int64_t> max_buffers = {},
                          std::optional<RegisterFile> registers = {});

}  // namespace tilefold

#pragma once

#include <optional>
#include <vector>

#include "backend/cpu/plan/form.h"

// The operands of some maps are dense along different axes, as in `x + y.T`, or where pixels become planes. Such a map
// runs a block at a time, with its vectors along one of those axes. An operand that is dense along the other is
// *staged*: transposed to or from a buffer in the first cache. The compiled code then sees only dense rows.

namespace tilefold::cpu {

struct Transposition {
  /// The most that the buffers of a block take together.
  static constexpr int64_t kBufferBytes = 48 << 10;

  struct Staged {
    int64_t operand;
    int64_t item_bytes;
    int64_t offset;  ///< In the buffers.
    int64_t pitch;   ///< Between the rows there.
  };

  // Axes of the layout.
  int64_t rows = 0;
  int64_t columns = 0;
  // The extents of a block.
  int64_t block_rows = 0;
  int64_t block_columns = 0;
  std::vector<Staged> staged = {};
  /// The map of one block, with the buffers' strides for the staged operands.
  Problem block = {};
};

/// Empty unless the problem is such a map.
std::optional<Transposition> transposition_of(const Problem& problem);

}  // namespace tilefold::cpu

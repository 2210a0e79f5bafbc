#pragma once

#include <cstdint>
#include <optional>

namespace tilefold {

/// Sizes the blocks of a scan, which takes its axis a block at a time and passes a carry from each to the next. A block
/// is a multiple of `granule`, except for the last. With 8 bytes per element, 1,000 available and a granule of 16, the
/// longest block has 112 elements.
struct BlockBudget {
  int64_t bytes_for(int64_t block_length) const;
  /// The length of the whole axis if that fits, and otherwise the largest multiple of `granule` that does, or 0.
  int64_t longest() const;
  /// Rounds `length` to whole granules, unless it covers the axis. Throws NoRoom if that does not fit.
  int64_t checked(int64_t length) const;

  int64_t axis_length = 0;
  int64_t element_bytes = 0;  ///< For each element of a block, the scan's workspace included.
  int64_t available_bytes = 0;
  int64_t granule = 1;
  int64_t fixed_bytes = 0;
};

}  // namespace tilefold

#pragma once

#include <cstdint>
#include <optional>

namespace tilefold {

/// An axis that a scan takes a block at a time, with a carry from each block to the next. The last may be shorter.
struct BlockBudget {
  int64_t bytes_for(int64_t block_length) const;
  /// The whole axis if it fits, or else the most granules that do. There may be none.
  int64_t longest() const;
  /// `length`, in whole granules unless it covers the axis. Throws NoRoom if that does not fit.
  int64_t checked(int64_t length) const;

  int64_t axis_length = 0;
  int64_t element_bytes = 0;  ///< For each element of a block, the scan's workspace included.
  int64_t available_bytes = 0;
  int64_t granule = 1;
  int64_t fixed_bytes = 0;
};

}  // namespace tilefold

#pragma once

#include <algorithm>
#include <cstdint>

#include "algebra/scanner.h"
#include "shape/canonical.h"
#include "support/arithmetic.h"

namespace tilefold {

/// The order in which a CPU combines the elements of a window. It follows from the window's length alone.
///
/// The axis is cut into intervals, and these into *batches* of windows by their last elements. Every window of a batch
/// is a suffix of its *tail*, then its *middle*, and then a prefix of the batch itself. Elements past an end of the
/// axis are passed over.
///
///     | tail: 0 to 30 elements | middle: whole intervals | batch: up to 16 elements |
///
/// 1. The suffixes start from the middle, and take in the tail backwards. The prefixes start from the identity.
/// 2. The middle is the same idea again, on the totals of intervals, in *blocks* as long as itself. The scanner's carry
///    goes backwards over the block before, and forwards over this one, and then takes in that suffix.
///
/// So an element costs three or four combinations for any window, and only one state per interval is kept.
struct WindowOrder {
  static constexpr int64_t kInterval = 16;

  explicit constexpr WindowOrder(const Window& window)
      : block_intervals(std::max<int64_t>(window.length / kInterval - 1, 0)),
        tail_length(window.length - 1 - block_intervals * kInterval),
        batch_length(std::min(window.length, kInterval)) {}

  /// Work may be cut at the multiples of this.
  constexpr int64_t period() const { return std::max<int64_t>(block_intervals, 1) * kInterval; }

  int64_t block_intervals;
  int64_t tail_length;
  int64_t batch_length;
};

/// The order of a keyed fold on a CPU. Its R axes are cut into *parts*, as they lie in memory. Each part's elements are
/// combined in turn into a table with a state for each group, and then the tables are, into the first.
struct KeyedOrder {
  constexpr KeyedOrder(int64_t elements, int64_t groups) {
    // Clearing and merging a table must cost little beside filling it, and all of them together little memory.
    constexpr int64_t kMinPartLength = 8192;
    constexpr int64_t kMaxStates = int64_t{1} << 18;
    const int64_t most = std::clamp<int64_t>(kMaxStates / (groups + 1), 2, 64);
    const int64_t paid_for = std::min(elements / kMinPartLength, elements / 2 / (groups + 1));
    part_length = std::max<int64_t>(ceil_div(elements, floor_power_of_two(std::clamp<int64_t>(paid_for, 1, most))), 1);
    parts = std::max<int64_t>(ceil_div(elements, part_length), 1);
  }

  int64_t part_length = 1;
  int64_t parts = 1;
};

/// The innermost A axis with more than one element, if there is one. Vectors lie along it, unless they are too few.
inline int64_t innermost_filled_a(const Layout& layout) {
  for (int64_t axis = layout.innermost_a(); axis >= 0; axis -= 2) {
    if (layout.axes[axis].extent > 1) return axis;
  }
  return 0;
}

}  // namespace tilefold

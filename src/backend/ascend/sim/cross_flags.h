#pragma once

#include <array>
#include <deque>

#include "backend/ascend/sim/pipes.h"

namespace tilefold::ascend {

/// The counters between a block's Cube and its two sub-blocks. A flag that the Cube sets lets each sub-block pass one
/// wait, and the Cube passes one when both have set theirs. Each flag carries what its pipe knew to be finished.
class CrossFlags {
 public:
  /// SyncAll is made of the flags from here up.
  static constexpr int kFirstReservedId = 11;

  void set(Seat setter, int id, const Clock& clock);
  bool is_ready(Seat waiter, int id) const;
  Clock take(Seat waiter, int id);
  /// Throws if a flag was never waited for, since it would mislead the next kernel.
  void check_settled() const;

 private:
  using BySubBlock = std::array<std::deque<Clock>, 2>;

  std::map<int, BySubBlock> from_cube_;
  std::map<int, BySubBlock> to_cube_;
};

}  // namespace tilefold::ascend

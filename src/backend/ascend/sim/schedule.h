#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "backend/ascend/sim/cross_flags.h"
#include "backend/ascend/sim/global_memory.h"
#include "runtime/fiber.h"

namespace tilefold::ascend {

/// Lets the cores of one launch take turns on the calling thread. Each runs until it must wait, and so as far ahead of
/// the others as it ever could.
class Schedule {
 public:
  /// `resident_blocks` is how many the chip runs at once.
  Schedule(ascend_sim::KernelKind kind, int64_t blocks, int64_t resident_blocks, GlobalMemory& memory);

  /// Calls `body` for each core, with its place in `cores()`. Throws if they would hang.
  void run(const std::function<void(size_t)>& body);
  /// The vector cores, and then the Cubes.
  std::vector<CoreId> cores() const;
  int64_t blocks() const { return blocks_; }

  // The running core calls these.

  /// `known` is what the core knows to be finished.
  void meet(bool includes_cubes, const Clock& known);
  void set_flag(int id, const Clock& known);
  Clock wait_flag(int id);

 private:
  enum class State : uint8_t { Ready, AtFlag, MeetsVectors, MeetsAll, Done };

  struct Turn {
    CoreId core;
    State state = State::Ready;
    int flag = 0;
    Clock known = {};
    std::unique_ptr<Fiber> fiber = nullptr;
  };

  CrossFlags& flags_of(const Turn& turn);
  void pause(State state);
  bool resume_those_that_can();
  /// Ends the meeting at which cores wait, if all have come.
  void end_meeting();

  ascend_sim::KernelKind kind_;
  int64_t blocks_;
  int64_t resident_blocks_;
  GlobalMemory& memory_;
  std::vector<CrossFlags> flags_;  ///< By block.
  std::vector<Turn> turns_;
  Turn* running_ = nullptr;
};

}  // namespace tilefold::ascend

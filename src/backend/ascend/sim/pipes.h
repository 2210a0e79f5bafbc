#pragma once

#include <array>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>

#include "backend/ascend/sim/fault.h"

namespace tilefold::ascend {

/// A vector clock: a count of instructions for each pipe.
using Clock = std::array<int64_t, 4>;

/// An instruction, by its number in its pipe.
struct Tick {
  Pipe pipe = Pipe::S;
  int64_t number = 0;
};

std::string_view name_of(Pipe pipe);

/// What a core's pipes know of each other's progress. The model runs each instruction at once, and then checks
/// that the hardware must keep the same order: a pipe knows only what a flag, a queue or a barrier has told it. Vector
/// functions finish in order, but copies in one pipe may overtake each other.
class Pipes {
 public:
  Tick issue(Pipe pipe) { return {pipe, ++issued_[index_of(pipe)]}; }
  /// Whether the earlier instruction is sure to have finished before the later one starts.
  bool is_ordered(Tick earlier, Tick later) const;
  const Clock& known_to(Pipe pipe) const { return known_[index_of(pipe)]; }

  /// The instructions that are sure to have finished once the pipe has drained.
  Clock signal(Pipe pipe) const;
  void await(Pipe pipe, const Clock& clock);

  void set_flag(Pipe from, Pipe to, int id);
  void wait_flag(Pipe from, Pipe to, int id);
  void lock(Pipe pipe, int id);
  void unlock(Pipe pipe, int id);
  void barrier(Pipe pipe);
  void check_settled() const;

  static size_t index_of(Pipe pipe) { return static_cast<size_t>(pipe); }

 private:
  struct Mutex {
    Clock released = {};
    std::optional<Pipe> holder;
  };

  Clock issued_ = {};
  std::array<Clock, 4> known_ = {};
  std::map<std::tuple<Pipe, Pipe, int>, Clock> flags_;
  std::map<int, Mutex> mutexes_;
};

}  // namespace tilefold::ascend

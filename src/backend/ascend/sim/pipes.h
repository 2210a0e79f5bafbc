#pragma once

#include <array>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>

#include "backend/ascend/sim/fault.h"

namespace tilefold::ascend {

constexpr size_t kPipeCount = static_cast<size_t>(Pipe::All);

/// A core's place in its block. Only a mixed kernel fills the last two.
enum class Seat : uint8_t { FirstVector, SecondVector, Cube };

/// A vector clock: a count of instructions for each pipe of each core of a block.
using Clock = std::array<int32_t, 3 * kPipeCount>;

/// An instruction, by its number in its pipe.
struct Tick {
  Pipe pipe = Pipe::S;
  int32_t number = 0;
};

std::string_view name_of(Pipe pipe);

/// What a core's pipes know of each other's progress. The model runs each instruction at once, and then checks
/// that the hardware must keep the same order: a pipe knows only what a flag, a queue or a barrier has told it. Vector
/// functions finish in order. Copies in one pipe may overtake each other, and so may calls on tensors.
class Pipes {
 public:
  Pipes(Seat seat, bool has_registers) : seat_(seat), has_registers_(has_registers) {}

  Seat seat() const { return seat_; }
  bool has_registers() const { return has_registers_; }
  Tick issue(Pipe pipe) { return {pipe, ++issued_[entry_of(seat_, pipe)]}; }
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

  /// Throws if the core has no such pipe. `call` is for the message.
  void check_has(Pipe pipe, std::string_view call) const;

  static size_t index_of(Pipe pipe) { return static_cast<size_t>(pipe); }
  static size_t entry_of(Seat seat, Pipe pipe) { return static_cast<size_t>(seat) * kPipeCount + index_of(pipe); }

 private:
  struct Mutex {
    Clock released = {};
    std::optional<Pipe> holder;
  };

  Seat seat_;
  bool has_registers_;
  Clock issued_ = {};
  std::array<Clock, kPipeCount> known_ = {};
  std::map<std::tuple<Pipe, Pipe, int>, Clock> flags_;
  std::map<int, Mutex> mutexes_;
};

}  // namespace tilefold::ascend

// A small run spends more time walking its tiles, and entering loops, than computing. With fixed shapes the walk is
// always the same, so a prepared call makes it once, and writes the calls that it would make on a *tape*. Those are
// then compiled into one function (jit/shortcut.h). The walk is given stand-ins for all addresses.

#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <variant>
#include <vector>

#include "backend/cpu/runtime/stage_code.h"
#include "backend/executable.h"

namespace tilefold::cpu {

struct Tape {
  /// A stand-in has the number of its *region* above this many bits. Region 0 has the numbers, which must be smaller
  /// than half of that. Then come the call's arrays, and then the pieces of working memory.
  static constexpr int kRegionBits = 52;

  /// A word, or a list of them that is passed by its address.
  using Argument = std::variant<int64_t, std::vector<int64_t>>;
  struct Call {
    void* function;
    std::vector<Argument> arguments;
    /// The run ends unfinished unless the result is less than this or, if there is no limit, 0.
    std::optional<int64_t> limit = {};
  };
  /// The calls of one compiled module.
  struct Part {
    const Stage* stage;
    LoopForm form;
    FunctionAddresses functions;  ///< In the order of `function_names`.
    std::vector<Call> calls = {};
  };

  static std::byte* stand_in(int64_t region) { return std::bit_cast<std::byte*>(region << kRegionBits); }
  static int64_t region_of(int64_t word) { return (word + (int64_t{1} << (kRegionBits - 1))) >> kRegionBits; }

  std::byte* add_memory(int64_t bytes) {
    memory_bytes.push_back(bytes);
    return stand_in(array_count + std::ssize(memory_bytes));
  }

  int64_t array_count = 0;
  std::vector<int64_t> memory_bytes = {};
  std::vector<Part> parts = {};
};

class TapedExecutable : public Executable {
 public:
  /// Writes the calls of a run on the tape, without making them. False if a run is more than such calls.
  virtual bool record(const Frame& frame, Tape& tape) const = 0;
};

template <class T>
auto as_passed(const T& argument) {
  if constexpr (requires { argument.data(); }) {
    return argument.data();
  } else if constexpr (std::is_class_v<T>) {
    return &argument;
  } else {
    return argument;
  }
}

template <class T>
Tape::Argument as_taped(const T& argument) {
  if constexpr (std::is_same_v<T, Cursor>) {
    return std::vector(argument.fields().begin(), argument.fields().end());
  } else if constexpr (std::is_aggregate_v<T>) {
    const auto words = std::bit_cast<std::array<int64_t, sizeof(T) / sizeof(int64_t)>>(argument);
    return std::vector(words.begin(), words.end());
  } else if constexpr (std::is_pointer_v<T> || std::is_enum_v<T>) {
    return std::bit_cast<int64_t>(argument);
  } else {
    return argument;
  }
}

/// Calls a compiled function or, given a tape, adds that call to its last part and finds nothing. Those that are
/// declared without a result return 0.
template <class Result, class... Parameters, class... Arguments>
Result call_or_record(Tape* tape, Result (*function)(Parameters...), const Arguments&... arguments) {
  if (tape == nullptr) [[likely]]
    return function(as_passed(arguments)...);
  tape->parts.back().calls.push_back({reinterpret_cast<void*>(function), {as_taped(arguments)...}});
  return Result();
}

}  // namespace tilefold::cpu

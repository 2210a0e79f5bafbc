#pragma once

#include <cstdint>
#include <span>

namespace tilefold {

/// A rehearsal computes everything and makes the checks, but stores nothing.
enum class RunMode : uint8_t { Rehearse, Store };

/// A problem that a back end has made ready to run, on any arrays of its shapes and strides.
class Executable {
 public:
  Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  virtual ~Executable() = default;

  /// Takes the address of each operand's first element. Returns a bit for each of the kernel's checks that failed.
  /// Any number of threads may call it at once.
  virtual uint64_t run(std::span<void* const> operands, RunMode mode) const = 0;
};

}  // namespace tilefold

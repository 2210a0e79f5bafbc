#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "kernel/stage.h"
#include "tilefold/view.h"

namespace tilefold {

/// A dry run computes everything and makes the checks, but stores nothing. In a run in place, an output is also an
/// input, so no element may be computed twice.
enum class RunMode : uint8_t { DryRun, Store, StoreInPlace };

/// The code that only unusual data needs: checks of whether a statistic is spoilt, and the rescues of those that are.
enum class Ahead : uint8_t { Checks, ChecksAndRescues };

/// What differs from one run of a program to the next.
struct Frame {
  /// Without a buffer, an operand's "address" is the value of its first element.
  intptr_t address_of(const Operand& operand) const {
    return (operand.has_buffer() ? reinterpret_cast<intptr_t>(buffers[operand.buffer]) : 0) + operand.offset_bytes;
  }

  void* const* buffers = nullptr;     ///< The address of each buffer's first element.
  const uint64_t* scalars = nullptr;  ///< The bits of each result of Program::scalars.
  RunMode mode = RunMode::Store;
  Device device = {};
  std::span<const Number> numbers = {};  ///< The call's numbers, for a back end that derives the scalars itself.
  const std::shared_ptr<void>* owners = nullptr;  ///< For a custom body: what keeps each buffer alive, or null.
};

/// A stage or a kernel that a back end has made ready to run, on any arrays of its shapes and strides.
class Executable {
 public:
  Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  virtual ~Executable() = default;

  /// Throws a ValueError if a check fails. Any number of threads may call it at once.
  virtual void run(const Frame& frame) const = 0;
  /// Compiles now what only unusual data would need.
  virtual void compile_ahead(Ahead /*what*/) const {}
};

}  // namespace tilefold

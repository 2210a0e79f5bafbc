#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "backend/executable.h"
#include "graph/custom_use.h"
#include "tilefold/array.h"

namespace tilefold {

/// A rectangular part of a custom stage's iteration space, with the host address of each argument on that part.
struct BodyPart {
  struct Argument {
    std::byte* data = nullptr;
    Dims stride_bytes;  ///< One per axis of the stage.
    std::shared_ptr<void> owner;
  };

  /// All of the stage, in the frame's buffers.
  static BodyPart whole(const Stage& stage, const Frame& frame);

  /// Restricts the part to `count` indices from `first` on, along one axis.
  void narrow(int64_t axis, int64_t first, int64_t count);
  Array array_of(int64_t argument, AxisSet axes) const;
  /// Calls the body once for each index of the batch axes.
  void run() const;

  const CustomUse* use = nullptr;
  Dims extents;
  std::vector<Argument> arguments;
};

/// Throws a TypeError if the operation has no body for the host.
void expect_host_body(const Stage& stage);

/// Runs a custom stage whole, on the calling thread.
std::unique_ptr<Executable> prepare_whole_body(std::shared_ptr<const Stage> stage);

}  // namespace tilefold

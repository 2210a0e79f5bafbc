#pragma once

#include <cstdint>
#include <map>

#include "kernel/program.h"

namespace tilefold {

/// A kernel, with the size that each of its local buffers would have without tiling.
struct KeptRows {
  Kernel kernel;
  std::map<int64_t, int64_t> local_bytes;
};

KeptRows without_kept_rows(const Program& program, const Kernel& kernel);

/// Shared memory is not a cache, so an input that several stages read the same way must be copied there explicitly.
/// For softmax, whose stages each read the row of `x`, this adds a first stage that copies the row to a new local
/// buffer, and makes the others read that. New buffers are numbered after the program's own.
KeptRows with_kept_rows(const Program& program, const Kernel& kernel);

}  // namespace tilefold

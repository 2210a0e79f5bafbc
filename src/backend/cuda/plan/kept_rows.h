#pragma once

#include <cstdint>
#include <map>

#include "kernel/program.h"

namespace tilefold {

/// A kernel, with the whole size of each of its local buffers.
struct KeptRows {
  Kernel kernel;
  std::map<int64_t, int64_t> local_bytes;
};

KeptRows without_kept_rows(const Program& program, const Kernel& kernel);

/// For a processor whose local memory is no cache. What several stages read alike is first copied to a local buffer,
/// which is numbered after the program's own.
KeptRows with_kept_rows(const Program& program, const Kernel& kernel);

}  // namespace tilefold

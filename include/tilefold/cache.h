#pragma once

#include <cstdint>
#include <string>

#include "tilefold/export.h"

namespace tilefold {

struct CacheInfo {
  int64_t compilations = 0;  ///< Kernels that this process has compiled.
  int64_t disk_hits = 0;     ///< Kernels that it loaded from the disk cache instead.
  int64_t plans = 0;         ///< Plans held in memory.
  std::string directory;     ///< The disk cache; empty if there is none.
  int64_t tunings = 0;       ///< The records in this machine's tuning file.
  std::string tuning_file;
};

TILEFOLD_API CacheInfo cache_info();

/// Forgets all plans and compiled kernels, on disk too, and returns spare memory and the threads' scratch to the
/// system. Tunings stay.
TILEFOLD_API void clear_cache();

/// Removes this machine's tuning file.
TILEFOLD_API void clear_tunings();

}  // namespace tilefold

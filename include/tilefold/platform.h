#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tilefold/export.h"

namespace tilefold {

inline constexpr int64_t kMaxCores = 1024;

/// What the planner knows of a processor: several cores, each with a small fast memory and vector registers.
struct TILEFOLD_API Platform {
  /// One of `names()`.
  static Platform named(std::string_view name);

  static std::vector<std::string> names();

  /// Throws a ValueError that names the first field which is missing or absurd.
  void validate() const;

  std::string name = "custom";
  int64_t cores = 0;
  int64_t local_bytes = 0;  ///< Per core: the L2 cache of a CPU, the Unified Buffer of Ascend.
  int64_t block_bytes = 0;  ///< The alignment of a row in local memory.
  int64_t cache_line_bytes = 0;
  int64_t vector_bytes = 0;
  /// Set aside in local memory for the cache tree; 0 asks for a sixteenth of it.
  int64_t tree_bytes = 0;
  /// The minimum input that pays for starting one more core.
  int64_t min_core_bytes = 0;
  /// Local memory is a cache, so tiles are read in place rather than copied in.
  bool is_cpu = false;
  /// A core is a CUDA multiprocessor, and local memory a block's maximum shared memory. Of the other fields, only
  /// `sub_blocks` is used.
  bool is_gpu = false;

  int64_t max_bursts = 0;  ///< The maximum rows in one copy into local memory; 0 for no limit.
  int64_t sub_blocks = 1;  ///< The cores that share one block of a launch or, on a GPU, one cluster.

  // The limits on a vector function: a chain of operations that pass their values in registers.
  int64_t max_chain = 7;      ///< 0 for no limit.
  int64_t spare_buffers = 3;  ///< How many more buffers it may keep alive than the same operations one by one.
  std::vector<std::string> vector_ops =
      {};  ///< The operations that it may hold, by their names in the IR; empty for all.
  /// False for an Ascend chip such as the 910B, whose every operation reads and writes local memory.
  bool has_registers = true;
};

}  // namespace tilefold

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tilefold/error.h"
#include "tilefold/export.h"
#include "tilefold/platform.h"

namespace tilefold {

/// The most global memory that the model of a device holds at one time.
inline constexpr int64_t kMaxSimulatedBytes = int64_t{1} << 30;

struct CoreCounters {
  bool operator==(const CoreCounters&) const = default;

  int64_t bytes_read = 0;  ///< From global memory.
  int64_t bytes_written = 0;
  int64_t copies = 0;
  int64_t bursts = 0;             ///< The rows of those copies.
  int64_t vector_functions = 0;   ///< On a chip without registers, the vector calls.
  int64_t vector_operations = 0;  ///< With loads, stores and masks. On a chip without registers, those calls' repeats.
  int64_t local_bytes = 0;
  /// The Cube's steps, of which it takes one a cycle: 16 x 16 x 16 products of halves, or 16 x 16 x 1 of floats.
  int64_t cube_operations = 0;
  int64_t sub_block = -1;  ///< 0 or 1 for a vector core of a mixed kernel.
};

struct LaunchReport {
  std::string kernel;
  std::vector<CoreCounters>
      cores;  ///< One for each block. A mixed kernel has all its vector cores, and then its Cubes.
};

/// What a run on the model of an Ascend device did.
struct TILEFOLD_API Simulation {
  std::string to_string() const;

  std::vector<LaunchReport> launches;
  /// Where a vector function breaks a rule that makes its loops the hardware's own.
  std::vector<std::string> warnings;
  /// Of a project: what its `main` returned.
  int status = 0;
  /// Of a call: the bytes read from each of its arrays, and what the emitted host code put in each stage's TilingData.
  std::vector<int64_t> input_bytes_read;
  std::vector<std::vector<std::pair<std::string, int64_t>>> tiling_data;
};

/// Builds a direct-launch project with the host's compiler, and runs its `main` in this process, on the model.
/// `project` is a directory or one source file. Without a platform, it is ascend950. Throws a DeviceFault.
TILEFOLD_API Simulation simulate(const std::filesystem::path& project, const std::vector<std::string>& arguments = {},
                                 const std::optional<Platform>& platform = {});

/// Of this thread's last call with the ascend-sim back end.
TILEFOLD_API std::optional<Simulation> last_simulation();

}  // namespace tilefold

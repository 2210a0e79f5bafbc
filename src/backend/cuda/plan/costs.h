// How long a GPU takes, in nanoseconds. The figures are an H100's published ones, and none has been fitted to a timing.

#pragma once

#include <algorithm>
#include <cstdint>

#include "support/arithmetic.h"
#include "tilefold/platform.h"

namespace tilefold {

inline constexpr double kGlobalLoadNanoseconds = 600;
inline constexpr double kSharedLoadNanoseconds = 30;
inline constexpr double kBarrierNanoseconds = 40;
/// With the loads from the other blocks that follow it.
inline constexpr double kClusterBarrierNanoseconds = 250;
/// The time between two instructions of a thread, if the second needs the first's result and if it does not.
inline constexpr double kDependentNanoseconds = 3;
inline constexpr double kIndependentNanoseconds = 1;

inline constexpr int64_t kGpuLineBytes = 128;

/// The factor by which traffic grows if a warp touches only this many bytes at a stretch. Memory is read in whole
/// sectors, and short stretches are slower still.
inline double waste_of_stretches(int64_t bytes) {
  constexpr double kSectorBytes = 32;
  const auto stretch = static_cast<double>(bytes);
  return bytes >= kGpuLineBytes ? 1 : std::max(kSectorBytes / stretch, 1.0) * (1 + kSectorBytes / 2 / stretch);
}

/// What one block does.
struct BlockWork {
  BlockWork& operator+=(const BlockWork& more) {
    latency += more.latency;
    instructions += more.instructions;
    bytes += more.bytes;
    return *this;
  }
  BlockWork times(int64_t count) const {
    const auto factor = static_cast<double>(count);
    return {latency * factor, instructions * factor, bytes * factor};
  }

  double latency = 0;       ///< Its time if it had a multiprocessor to itself.
  double instructions = 0;  ///< Per thread.
  double bytes = 0;         ///< To and from global memory.
};

/// What one block takes of its multiprocessor.
struct BlockNeeds {
  int64_t shared_bytes = 0;
  int64_t threads = 256;
  int64_t registers = 64;  ///< Per thread. Kernels that loop take from 32 to 72.
};

/// The blocks that one multiprocessor runs at a time.
inline int64_t blocks_per_core(const BlockNeeds& needs, const Platform& platform) {
  constexpr int64_t kRegisters = 1 << 16;
  /// The system's shared memory, for each block.
  constexpr int64_t kReservedBytes = 1024;
  return std::max<int64_t>(std::min((platform.local_bytes + kReservedBytes) / (needs.shared_bytes + kReservedBytes),
                                    kRegisters / (needs.registers * needs.threads)),
                           1);
}

inline double launch_nanoseconds(const BlockWork& work, int64_t blocks, const BlockNeeds& needs,
                                 const Platform& platform) {
  constexpr double kLaunch = 2500;
  /// One instruction for one thread.
  constexpr double kIssue = 1.2 / 256;
  constexpr double kBytesPerCore = 23;
  constexpr double kMaxBytesOfOneCore = 60;
  /// Waiting, issuing and moving overlap. This share of the two shorter times still adds to the longest.
  constexpr double kExposed = 0.25;

  const auto in_turn = static_cast<double>(ceil_div(blocks, platform.cores));
  const auto waves = static_cast<double>(ceil_div(blocks, platform.cores * blocks_per_core(needs, platform)));
  const double waiting = waves * work.latency;
  const double issuing = in_turn * work.instructions * static_cast<double>(needs.threads) * kIssue;
  const double moving =
      work.bytes * std::max(static_cast<double>(blocks) / static_cast<double>(platform.cores) / kBytesPerCore,
                            in_turn / kMaxBytesOfOneCore);
  const double longest = std::max({waiting, issuing, moving});
  // The last wave ends unevenly.
  return kLaunch + longest + kExposed * (waiting + issuing + moving - longest + longest / std::max(waves, 1.0));
}

}  // namespace tilefold

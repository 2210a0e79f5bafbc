#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "backend/cpu/abi.h"
#include "backend/executable.h"
#include "tiling/tiling.h"

namespace tilefold::cpu {

/// What a stage needs to know of the kernel around it.
struct Surroundings {
  int64_t threads = 1;
  /// For each operand that an earlier stage has brought into the cache: the way to its next tile, which is the only
  /// thing left to prefetch, or 0.
  std::vector<std::optional<int64_t>> next_tile_bytes = {};
  /// The outputs are too large for any cache, and nothing reads them soon.
  bool streams_stores = false;
  /// The elements are too many for the caches.
  bool reads_memory = false;
};

/// A line that is stored partly past the cache and partly into it is very slow, so rows that end within a line are
/// streamed only from this length on.
inline constexpr int64_t kLeastRaggedRowBytes = 2048;

/// `usual` is how a run stores that is neither a rehearsal nor in place.
inline Storing storing_for(RunMode mode, Storing usual) {
  if (mode == RunMode::Store) return usual;
  return mode == RunMode::Rehearse ? Storing::Never : Storing::Once;
}

/// Stores that pass the cache reach other threads in no order, until this.
inline void complete_streamed_stores() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

/// Walks one problem's tiles, and calls its compiled code.
class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  /// `origin` holds the addresses. A runner on one thread may be lent `scratch_bytes()` of scratch; given none, it uses
  /// each thread's own. Returns a bit for each check that failed.
  virtual uint64_t run(const Cursor& origin, RunMode mode, std::byte* scratch) const = 0;
  virtual int64_t scratch_bytes() const = 0;
};

Cursor origin_of(const Stage& stage, const Frame& frame);
/// Whether every one is too large for any cache.
bool has_large_outputs(const Stage& stage);

/// One of those that follow.
std::unique_ptr<Runner> runner_for(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);
std::unique_ptr<Runner> fold_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);
std::unique_ptr<Runner> scan_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);
std::unique_ptr<Runner> map_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);
std::unique_ptr<Runner> window_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);
std::unique_ptr<Runner> keyed_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);

}  // namespace tilefold::cpu

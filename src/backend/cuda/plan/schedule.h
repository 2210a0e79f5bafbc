// Divides one stage among a GPU's threads. A *team* of threads shares one row, which is all the elements of one output.
// With 8,192 rows of 4,096 floats, a team of 32 would give each warp a row and each block of 256 threads eight rows. A
// single long row is instead cut into *groups*, one for each block, whose partial states a second launch merges.
//
// The schedule fixes the order of accumulation. It depends on shapes, strides and the platform, never on addresses.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "backend/cuda/plan/costs.h"
#include "backend/cuda/plan/stage.h"
#include "backend/plan/choice.h"

namespace tilefold {

/// How the threads of a GPU share a stage.
struct GpuSchedule {
  bool is_group() const { return groups > 1; }
  /// The workspace that the stage needs: a record for each group of each row and, in a chained scan, a ticket counter.
  int64_t partial_bytes(const GpuStage& stage) const {
    return counter_bytes() + checked_mul(checked_mul(stage.kept_points(), groups), record_bytes);
  }
  int64_t counter_bytes() const { return is_chained ? kGpuVectorBytes : 0; }
  /// The vectors of a row in one group, or in one block of a chain.
  int64_t group_length() const { return is_chained ? team * steps : group_steps; }

  int64_t block_threads = kGpuThreads;
  int64_t cluster = 1;  ///< The blocks that share a row, each with a team.
  int64_t team = 1;     ///< The threads that share a row.
  int64_t steps = 1;    ///< The vectors that a thread loads together.
  int64_t groups = 1;
  int64_t group_steps = 0;  ///< The vectors of a row in one group.
  int64_t blocks = 1;
  int64_t scratch_bytes = 0;  ///< Shared memory through which warps exchange states.
  // For the second launch of the Group template, which merges the groups' states or computes their carries.
  int64_t merge_team = 1;
  int64_t merge_blocks = 0;
  int64_t merge_scratch_bytes = 0;
  int64_t record_bytes = 0;  ///< Of the workspace, for each group of each row.
  /// A scan's groups are single blocks, which hand their carries on within one launch. `group_steps` is then the length
  /// of a run of them (device/cuda/kit/chain.h).
  bool is_chained = false;
  bool is_selection = false;  ///< A sort stage searches for its keys (device/cuda/kit/select.h), and sorts nothing.

  /// For a stage whose rows are held in registers.
  struct Held {
    int64_t scratch_offset = 0;
    bool has_scans = false;   ///< The kernel has, so all its stages divide a row as a scan does.
    int64_t live_steps = 0;   ///< In so many steps, every thread's vector exists.
    int64_t whole_steps = 0;  ///< In so many, it has all its lanes too, but for the first of a peeled row.
    int64_t steps_ahead = 0;  ///< Of a map's loads, before its stores.
  };
  std::optional<Held> held = {};

  /// A number, or an offset in the workspace, in bytes for each row.
  struct Detail {
    int64_t value = 0;
    bool is_address = false;
  };
  /// One launch of a scatter or a sort.
  struct Pass {
    const char* function = "";
    int64_t items_per_row = 0;  ///< The threads, or the runs, that each row needs.
    int64_t items_per_block = kGpuThreads;
    bool is_per_group = false;  ///< Each group of a row needs as many.
    int64_t shared_bytes = 0;
    std::array<Detail, 4> details = {};
  };
  std::vector<Pass> passes = {};

  BlockWork work = {};  ///< What one block does. In a tiled kernel, that is the stage's whole tile.
  double nanoseconds = 0;
  Solution solution = {};
};

/// For a stage that all the blocks of a launch share. The advice's `block_length` limits a scan's block.
GpuSchedule schedule_grid(const GpuStage& stage, const Platform& platform, const Advice& advice);

/// For a tile, which one block has to itself.
GpuSchedule schedule_block(const GpuStage& stage, const Platform& platform, std::optional<int64_t> block_length);

/// A *crew* is the members of a team that lie in one warp, and so can exchange states by shuffles.
int64_t crew_size(const GpuStage& stage, int64_t team, int64_t block_threads);

/// The instructions for one element of a stage, for one leaf of it, and for one merge of two states.
struct StageCosts {
  explicit StageCosts(const Stage& stage);

  int64_t element = 0;
  int64_t leaf = 0;
  int64_t merge = 0;
};

}  // namespace tilefold

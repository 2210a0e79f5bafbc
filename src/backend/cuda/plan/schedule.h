#pragma once

#include <cstdint>
#include <optional>

#include "backend/cuda/plan/costs.h"
#include "backend/cuda/plan/stage.h"

namespace tilefold {

/// How the threads of a GPU share a stage.
struct GpuSchedule {
  bool is_group() const { return groups > 1; }

  int64_t team = 1;   ///< The threads that share a row.
  int64_t steps = 1;  ///< The vectors that a thread loads together.
  int64_t groups = 1;
  int64_t group_steps = 0;
  int64_t blocks = 1;
  int64_t scratch_bytes = 0;  ///< Of shared memory.
  // For the Group template's kernel that merges, or that hands the carry on.
  int64_t merge_team = 1;
  int64_t merge_blocks = 0;
  int64_t merge_scratch_bytes = 0;
  int64_t partial_bytes = 0;

  BlockWork work = {};  ///< Within a tile: all of it.
  double nanoseconds = 0;
};

/// For a stage that all the blocks of a launch share. `block_length` limits a scan's block.
GpuSchedule schedule_grid(const GpuStage& stage, const Platform& platform, std::optional<int64_t> block_length);

/// For a tile, which one block has to itself.
GpuSchedule schedule_block(const GpuStage& stage, const Platform& platform, std::optional<int64_t> block_length);

}  // namespace tilefold

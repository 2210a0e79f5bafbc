#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "backend/cuda/plan/schedule.h"
#include "fusion/fusion.h"
#include "kernel/program.h"

namespace tilefold {

/// A value is stored in shared memory, rather than computed again, only while that leaves room for several blocks.
inline constexpr FusionLimits kGpuFusionLimits = {.kept_bytes = 32 << 10, .splits_windows = true, .rescues = false};

/// How the stages of a kernel take turns on a GPU.
struct GpuKernel {
  enum class Form : uint8_t {
    Streaming,  ///< Each stage is a launch, or a Group's launches.
    Resident,   ///< A block runs them all on one tile, whose local buffers are in shared memory.
    Spilled,    ///< The same, with a slice of the workspace for a tile that shared memory cannot hold.
  };

  bool is_tiled() const { return form != Form::Streaming; }
  int64_t shared_bytes() const { return scratch_bytes + (form == Form::Resident ? tile_bytes : 0); }

  Form form = Form::Streaming;
  /// A resident kernel's begin with one that copies each row which several of the others read.
  std::vector<GpuStage> stages;
  std::vector<GpuSchedule> schedules;
  double nanoseconds = 0;

  // If it is tiled.
  int64_t chunk = 0;
  int64_t tile_count = 0;
  int64_t blocks = 0;
  int64_t scratch_bytes = 0;
  int64_t tile_bytes = 0;
  std::map<int64_t, int64_t> local_offsets;  ///< By buffer.
};

GpuKernel plan_gpu_kernel(const Program& program, const Kernel& kernel, const Platform& platform,
                          std::optional<int64_t> block_length);

}  // namespace tilefold

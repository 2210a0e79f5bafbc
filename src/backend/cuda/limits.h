#pragma once

#include "backend/cuda/plan/held_rows.h"
#include "backend/support.h"
#include "fusion/fusion.h"

namespace tilefold::cuda {

inline constexpr Support kCudaSupport("CUDA", {Feature::HostOnlyBodies, Feature::CheckedBodies});

/// `kept_bytes` is small, so that values stored in shared memory still leave room for several blocks.
inline constexpr FusionLimits kGpuFusionLimits = {.kept_bytes = 32 << 10,
                                                  .splits_windows = true,
                                                  .network_rows = 0,
                                                  .rescues = false,
                                                  .scaled_statistics = ScaledScope::All,
                                                  .has_online_softmax = false};

inline FusionLimits fusion_limits_for(const Platform& platform) {
  FusionLimits limits = kGpuFusionLimits;
  limits.longest_held_row = max_held_elements(platform);
  return limits;
}

}  // namespace tilefold::cuda

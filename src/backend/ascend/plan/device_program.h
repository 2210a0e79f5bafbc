#pragma once

#include <optional>
#include <vector>

#include "backend/ascend/plan/device_tiling.h"
#include "fusion/fusion.h"

namespace tilefold {

/// A graph for a device, in two forms between which each call's shapes decide.
struct DeviceProgram {
  /// Every stage covers its whole space in turn. What is cheap to compute again is not stored.
  Program streaming;
  std::vector<DeviceStage> stages;
  /// Each tile holds all of R, and stays in local memory from the first stage to the last.
  Program keeping;
  std::optional<DeviceStage> resident;
};

struct DeviceTilings {
  std::vector<DeviceTiling> stages;
  std::optional<DeviceTiling> resident;  ///< If that is the form to run.
};

/// The results are dense and row-major. No size has a say in the stages, so `limits.kept_bytes` is not used.
DeviceProgram device_program(const Graph& traced, const Binding& binding, const Platform& platform,
                             FusionLimits limits);

DeviceTilings tile_program(const DeviceProgram& program, const Platform& platform, std::optional<int64_t> block_length);

struct FittedProgram {
  FusionLimits limits;
  DeviceProgram program;
  DeviceTilings tilings;
};

/// Where the tiles do not fit, each reduction gets the buffers to itself. Throws NoRoom if that is not enough.
FittedProgram fit_program(const Graph& graph, const Binding& binding, const Platform& platform,
                          std::optional<int64_t> block_length);

}  // namespace tilefold

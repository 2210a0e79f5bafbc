#pragma once

#include <optional>
#include <vector>

#include "backend/ascend/plan/device_tiling.h"
#include "fusion/fusion.h"

namespace tilefold {

/// A graph for Ascend, in up to two versions. Each call's shapes decide which one runs. A layer norm, say, is one
/// resident stage if its rows fit local memory, and otherwise a fold followed by a map.
struct DeviceProgram {
  /// Streaming: each stage covers its whole space in turn. Values that are cheap to compute again are not stored.
  Program streaming;
  std::vector<DeviceStage> stages;
  /// Resident: each tile holds all of the R axes, and stays in local memory from the first stage to the last.
  Program keeping;
  std::optional<DeviceStage> resident;
};

struct DeviceTilings {
  std::vector<DeviceTiling> stages;
  std::optional<DeviceTiling> resident;  ///< Set if the resident version is the one to run.
};

/// The results are dense and row-major. The stages must not depend on sizes, so `limits.kept_bytes` is ignored.
DeviceProgram device_program(const Graph& traced, const Binding& binding, const Platform& platform,
                             FusionLimits limits);

DeviceTilings tile_program(const DeviceProgram& program, const Platform& platform, std::optional<int64_t> block_length);

struct FittedProgram {
  FusionLimits limits;
  DeviceProgram program;
  DeviceTilings tilings;
};

/// Plans and tiles a graph. If the tiles do not fit, tries again with a stage for each reduction. Throws NoRoom if they
/// still do not.
FittedProgram fit_program(const Graph& graph, const Binding& binding, const Platform& platform,
                          std::optional<int64_t> block_length);

}  // namespace tilefold

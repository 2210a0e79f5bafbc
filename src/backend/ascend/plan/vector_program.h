#pragma once

#include <optional>
#include <vector>

#include "backend/ascend/plan/vector_tiling.h"
#include "fusion/fusion.h"

namespace tilefold {

/// A graph for Ascend, in up to two versions. Each call's shapes decide which one runs. A layer norm, say, is one
/// resident stage if its rows fit local memory, and otherwise a fold followed by a map.
struct VectorProgram {
  /// Streaming: each stage covers its whole space in turn. Values that are cheap to compute again are not stored.
  Program streaming;
  std::vector<VectorStage> stages;
  /// Resident: each tile holds all of the R axes, and stays in local memory from the first stage to the last.
  Program keeping;
  std::optional<VectorStage> resident;
};

struct VectorTilings {
  std::vector<VectorTiling> stages;
  std::optional<VectorTiling> resident;  ///< Set if the resident version is the one to run.
};

/// The results are dense and row-major. The stages must not depend on sizes, so `limits.kept_bytes` is ignored.
VectorProgram vector_program(const Graph& traced, const Binding& binding, const Platform& platform,
                             FusionLimits limits);

VectorTilings tile_program(const VectorProgram& program, const Platform& platform, std::optional<int64_t> block_length);

struct FittedProgram {
  FusionLimits limits;
  VectorProgram program;
  VectorTilings tilings;
};

/// Plans and tiles a graph. If the tiles do not fit, tries again with a stage for each reduction. Throws NoRoom if they
/// still do not.
FittedProgram fit_program(const Graph& graph, const Binding& binding, const Platform& platform,
                          std::optional<int64_t> block_length);

}  // namespace tilefold

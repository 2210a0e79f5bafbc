#pragma once

#include <optional>
#include <vector>

#include "backend/ascend/plan/vector_tiling.h"
#include "fusion/fusion.h"

namespace tilefold {

/// One way to run a graph on Ascend.
struct Version {
  /// It mirrors `kit::Version`.
  enum class Kind : uint8_t {
    Streaming,  ///< Each stage covers its whole space in turn. What is cheap to compute again is not stored.
    Resident,   ///< Each tile holds all of the R axes, and stays in local memory for all of a kernel's stages.
    Cube,       ///< Streaming, with the matrix products on the Cubes.
    CubeResident,
    Triangular,  ///< A cumulative sum, as a product with a triangle of ones.
  };

  bool is_mixed() const { return kind >= Kind::Cube; }

  Kind kind = Kind::Streaming;
  Program program;
  std::vector<VectorStage> stages = {};
};

/// Each call's shapes decide which version runs. A layer norm, say, is one resident stage if its rows fit local memory,
/// and otherwise two folds and a map.
struct VectorProgram {
  /// The streaming version, which takes every shape.
  const Version& plain() const { return versions.back(); }
  bool is_mixed() const { return versions[0].is_mixed(); }

  std::vector<Version> versions;  ///< The most promising first.
};

struct VectorTilings {
  size_t version = 0;
  std::vector<VectorTiling> stages;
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

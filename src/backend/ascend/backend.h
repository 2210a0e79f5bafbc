#pragma once

#include "backend/ascend/support.h"
#include "backend/backend.h"

namespace tilefold::ascend {

/// Emits a graph as an Ascend C operator, and runs that on the checking model of the chip. It fuses the graph again for
/// itself, and takes only the layouts of the call's arrays from the engine's program.
class AscendBackend final : public BackendImpl {
 public:
  constexpr AscendBackend()
      : BackendImpl({.support = kAscendSupport, .fusion_limits = {.network_rows = 0}, .is_simulated = true}) {}

  /// ascend950, unless the `platform` option names another.
  Platform platform_for(const Settings& settings) const override;
  std::unique_ptr<BackendPlan> plan(const PlanRequest& request) const override;
  SourceFiles emit(std::span<const Example> examples, const ArgumentNames& names, const EmitArgs& args) const override;
};

}  // namespace tilefold::ascend

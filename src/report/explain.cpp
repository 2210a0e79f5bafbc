#include "report/explain.h"

#include "backend/plan/advisor.h"
#include "backend/registry.h"
#include "engine/devices.h"
#include "engine/plan.h"

namespace tilefold {
namespace {

/// A platform that is asked for is planned exactly as it is, by its own back end, whatever this machine has.
Settings settings_to_explain(const Device& device, const std::optional<Platform>& platform) {
  const ScopedOptions chosen({.platform = platform});
  const std::optional<Backend> backend = platform ? backend_for_platform(*platform, device) : std::nullopt;
  if (!backend) return settings_for(device);
  Settings settings = current_settings().settings;
  settings.backend = *backend;
  return settings;
}

}  // namespace

std::vector<KernelPlan> explain(const Graph& graph, const CallArguments& arguments,
                                const std::optional<Platform>& platform) {
  const Device device = arguments.arrays.size() > 0 ? arguments.arrays[0]->device : Device();
  const Settings settings = settings_to_explain(device, platform);
  Advisor advisor;
  const PlannedProgram planned(graph, traced_binding(graph, arguments), arguments, settings, advisor);
  // A call would check its numbers too.
  scalars_of(planned.program, arguments.scalars);
  return planned.backend_plan->describe();
}

}  // namespace tilefold

#include "report/explain.h"

#include "backend/plan/advisor.h"
#include "backend/registry.h"
#include "engine/devices.h"
#include "engine/plan.h"
#include "shape/memory.h"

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
                                const std::optional<Platform>& platform, const std::vector<Spec>& layouts) {
  const Device device = arguments.arrays.size() > 0 ? arguments.arrays[0]->device : Device();
  const Settings settings = settings_to_explain(device, platform);
  Advisor advisor;
  const PlannedProgram planned(graph, traced_binding(graph, arguments), arguments, settings, advisor);
  const auto results = std::span(planned.program.buffers).subspan(arguments.arrays.size(), layouts.size());
  if (settings.platform.is_cpu && !std::ranges::equal(results, layouts, has_same_layout, &Buffer::spec)) {
    std::vector<MutableView> outs;
    outs.reserve(layouts.size());
    CallArguments with_outs = arguments;
    for (const Spec& layout : layouts) with_outs.outs.push_back(&outs.emplace_back(nullptr, layout));
    return explain(graph, with_outs, platform);
  }
  // A call would check its numbers too.
  scalars_of(planned.program, arguments.scalars);
  return planned.backend_plan->describe();
}

}  // namespace tilefold

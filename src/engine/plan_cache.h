#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "engine/plan.h"

namespace tilefold {

/// Finds or makes the plan for a call under the current options.
std::shared_ptr<const Plan> plan_for(const Formula& formula, const CallArguments& arguments, const Device& device);

void forget_plans();

/// Finds the graph that is cached under `key`, or else calls `make` and caches its result.
std::shared_ptr<const Graph> cached_graph(std::string_view key, const std::function<Graph()>& make);

}  // namespace tilefold

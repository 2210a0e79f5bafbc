#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "engine/plan.h"

namespace tilefold {

/// From the cache, or else newly made, under the options in force.
std::shared_ptr<const Plan> plan_for(const Formula& formula, const CallArguments& arguments, const Device& device);

void forget_plans();

/// The graph that `make` gives, which is kept under this key.
std::shared_ptr<const Graph> cached_graph(std::string_view key, const std::function<Graph()>& make);

}  // namespace tilefold

#pragma once

#include <optional>
#include <vector>

#include "engine/formula.h"
#include "tilefold/explain.h"

namespace tilefold {

/// The graph's guards must hold for the arguments. Without a platform, the plans are those that a call would run.
/// `layouts` is empty, or has the strides that each result must have on a CPU.
std::vector<KernelPlan> explain(const Graph& graph, const CallArguments& arguments,
                                const std::optional<Platform>& platform, const std::vector<Spec>& layouts = {});

}  // namespace tilefold

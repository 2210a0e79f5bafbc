#pragma once

#include "engine/formula.h"
#include "tilefold/tune.h"

namespace tilefold {

/// Times candidate tilings of each kernel in turn, and stores the winners. The graph's guards must hold.
TuneReport tune(const Graph& graph, const CallArguments& arguments, const TuneArgs& args);

}  // namespace tilefold

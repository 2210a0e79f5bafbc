#pragma once

#include <string>

#include "fusion/placement.h"

namespace tilefold {

/// Why a custom operation must run whole, or nothing if it may be split. It is asked before any stage is joined to the
/// operation's, so a refusal leaves nothing to undo. `live` has the nodes that are computed, in order.
std::string fallback_reason(const BoundGraph& bound, const std::vector<int>& live, const Node& node);

}  // namespace tilefold

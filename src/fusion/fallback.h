#pragma once

#include <string>

#include "fusion/placement.h"

namespace tilefold {

/// Why a custom operation must run on its whole arrays, or an empty string if it may run on tiles. For example, one
/// with a scratch buffer gets "it has a scratch buffer, which its parts could not share".
///
/// This is decided before any stage is joined to the operation's, so a refusal leaves nothing to undo. `live` lists
/// the nodes that are computed, in order.
std::string fallback_reason(const BoundGraph& bound, const std::vector<int>& live, const Node& node);

}  // namespace tilefold

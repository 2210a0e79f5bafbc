#pragma once

#include <cstdint>
#include <functional>

namespace tilefold {

/// A program's own threads. It calls `member(i)` once for each i below `members`, and returns when all those calls
/// have. They may run on any threads, together or one after another, and they never throw.
using Team = std::function<void(int64_t members, const std::function<void(int64_t)>& member)>;

}  // namespace tilefold

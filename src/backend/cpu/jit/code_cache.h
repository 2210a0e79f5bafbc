#pragma once

#include "backend/cpu/runtime/code_source.h"

namespace tilefold::cpu {

/// Finds compiled code in memory or on disk, or else compiles it.
const CodeSource& jit();

/// Empties the cache in memory and on disk. Code that a plan still holds stays valid.
void forget_code();

}  // namespace tilefold::cpu

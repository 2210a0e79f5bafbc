#pragma once

#include "backend/cpu/codegen/leaf_context.h"

namespace tilefold::cpu {

/// Writes the code for one vector of leaves in a rowwise form, and gives their states.
Regs emit_rows(const LeafContext& context, const Regs& cursor);

}  // namespace tilefold::cpu

#pragma once

#include "backend/cpu/codegen/ir/writer.h"
#include "backend/cpu/codegen/leaf_program.h"
#include "backend/cpu/plan/form.h"

namespace tilefold::cpu {

/// Writes Functions::leaves for the blocked form. Its outer loop is over vectors of columns, and its inner over rows.
void emit_blocks(IrWriter& out, const Target& target, const Stage& stage, const LeafProgram& program, const Form& form);

}  // namespace tilefold::cpu

#pragma once

#include "backend/cpu/form.h"
#include "backend/cpu/ir_writer.h"
#include "backend/cpu/leaf_program.h"

namespace tilefold::cpu {

/// Writes Functions::leaves for the blocked form. Its outer loop is over vectors of columns, and its inner over rows.
void emit_blocks(IrWriter& out, const Target& target, const Stage& stage, const LeafProgram& program, const Form& form);

}  // namespace tilefold::cpu

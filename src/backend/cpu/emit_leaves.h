#pragma once

#include "backend/cpu/form.h"
#include "backend/cpu/ir_writer.h"
#include "backend/cpu/leaf_program.h"

namespace tilefold::cpu {

/// Writes Functions::leaves, the only code that reads the input.
void emit_leaves(IrWriter& out, const Target& target, const Stage& stage, const LeafProgram& program, const Form& form);

}  // namespace tilefold::cpu

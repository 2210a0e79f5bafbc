#pragma once

#include "backend/cpu/codegen/ir/writer.h"
#include "backend/cpu/codegen/leaf_program.h"
#include "backend/cpu/plan/form.h"

namespace tilefold::cpu {

/// Writes Functions::leaves, the only code that reads the input.
void emit_leaves(IrWriter& out, const Target& target, const Stage& stage, const LeafProgram& program, const Form& form);

}  // namespace tilefold::cpu

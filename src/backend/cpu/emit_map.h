#pragma once

#include "backend/cpu/form.h"
#include "backend/cpu/ir_writer.h"

namespace tilefold::cpu {

/// Writes Functions::map.
void emit_map(IrWriter& out, const Target& target, const Stage& stage, const Form& form);

}  // namespace tilefold::cpu

#pragma once

#include "backend/cpu/form.h"
#include "backend/cpu/ir_writer.h"

namespace tilefold::cpu {

/// Defines `slide`.
void emit_window(IrWriter& out, const Target& target, const Stage& stage, const Form& form);

}  // namespace tilefold::cpu

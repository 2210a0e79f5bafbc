#pragma once

#include "backend/cpu/codegen/ir/writer.h"
#include "backend/cpu/plan/form.h"

namespace tilefold::cpu {

/// Defines `slide`.
void emit_window(IrWriter& out, const Target& target, const Stage& stage, const Form& form);

}  // namespace tilefold::cpu

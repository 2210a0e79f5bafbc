#pragma once

#include "backend/cpu/codegen/ir/writer.h"
#include "backend/cpu/plan/form.h"

namespace tilefold::cpu {

/// Defines `clear_table`, `scatter`, `merge_tables` and `finish_table`.
void emit_keyed(IrWriter& out, const Target& target, const Stage& stage, const Form& form);

}  // namespace tilefold::cpu

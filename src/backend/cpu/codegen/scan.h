#pragma once

#include "backend/cpu/codegen/ir/writer.h"
#include "backend/cpu/plan/form.h"
#include "backend/cpu/target.h"

namespace tilefold::cpu {

/// Defines the functions of a scan, as abi.h has them.
void emit_scan(IrWriter& out, const Target& target, const Stage& stage, const Form& form);

}  // namespace tilefold::cpu

#pragma once

#include "backend/cpu/codegen/ir/writer.h"
#include "backend/cpu/target.h"
#include "scalar/function.h"

namespace tilefold::cpu {

/// Inlines a scalar function on vectors of `width` lanes. What depends on no vector is computed once, as a scalar.
Regs emit_call(IrWriter& out, const Target& target, const Function& function, const Regs& arguments, int64_t width);

/// Lane by lane; all three have one width.
Reg emit_select(const Reg& condition, const Reg& a, const Reg& b);

/// Whether any lane of a vector of bools is true.
Reg emit_any(const Reg& flags);

/// One of LLVM's conversions, such as `trunc` or `bitcast`.
Reg emit_conversion(std::string_view instruction, const Reg& x, DType to);

}  // namespace tilefold::cpu

#pragma once

#include "backend/backend.h"

namespace tilefold::cpu {

/// Tapes a small program (runtime/tape.h), and compiles its calls into one function in which every size is a constant.
/// Null if it is large, sorts, folds packed columns, or needs several threads.
Shortcut compile_shortcut(const Program& program, const CompiledProgram& compiled, std::span<const uint64_t> scalars);

}  // namespace tilefold::cpu

#pragma once

#include <string>

#include "backend/cpu/plan/form.h"

namespace tilefold::cpu {

/// The LLVM IR of a stage's Functions.
std::string emit_module(const Target& target, const Stage& stage, const Form& form);

}  // namespace tilefold::cpu

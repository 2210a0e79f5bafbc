#pragma once

#include <string>

#include "backend/cpu/form.h"

namespace tilefold::cpu {

/// The LLVM IR of a kernel's Functions.
std::string emit_module(const Target& target, const Kernel& kernel, const Form& form);

}  // namespace tilefold::cpu

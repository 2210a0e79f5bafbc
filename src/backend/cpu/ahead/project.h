#pragma once

#include <span>

#include "backend/source/emitting.h"
#include "backend/source/source_text.h"

namespace tilefold::cpu {

/// An object file with a C function for each example, its header, the runtime, and a CMake target for them.
SourceFiles emit_project(std::span<const Example> examples, const ArgumentNames& names, const EmitArgs& args);

}  // namespace tilefold::cpu

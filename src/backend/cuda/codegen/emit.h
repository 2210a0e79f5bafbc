#pragma once

#include <span>

#include "backend/source/emitting.h"
#include "backend/source/source_text.h"
#include "tilefold/emit.h"
#include "tilefold/platform.h"

namespace tilefold::cuda {

/// A project with a launcher for each example, for dense arrays of its shapes.
SourceFiles emit(std::span<const Example> examples, const ArgumentNames& names, const EmitArgs& args,
                 const Platform& platform);

}  // namespace tilefold::cuda

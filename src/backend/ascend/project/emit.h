#pragma once

#include <span>

#include "backend/source/emitting.h"
#include "backend/source/source_text.h"
#include "tilefold/emit.h"
#include "tilefold/platform.h"

namespace tilefold::ascend {

/// The files of an Ascend C project, with one instance of the operator for each example.
SourceFiles emit(std::span<const Example> examples, const ArgumentNames& names, const EmitArgs& args,
                 const Platform& platform);

}  // namespace tilefold::ascend

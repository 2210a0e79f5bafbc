#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "backend/source/emitting.h"
#include "engine/formula.h"
#include "tilefold/emit.h"

namespace tilefold {

struct TracedCall {
  const TracedFormula* formula = nullptr;
  CallArguments arguments;
};

/// Writes a project with one instance for each call, and returns the paths of its files.
std::vector<std::filesystem::path> emit(std::span<const TracedCall> calls, const ArgumentNames& names,
                                        const EmitArgs& args);

}  // namespace tilefold

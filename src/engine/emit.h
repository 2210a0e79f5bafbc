#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "backend/ascend/emit.h"
#include "engine/formula.h"

namespace tilefold {

using ascend::ArgumentNames;

struct TracedCall {
  const Graph* graph = nullptr;
  CallArguments arguments;
};

/// Takes one call for each instance, and gives the project's files.
std::vector<std::filesystem::path> emit(std::span<const TracedCall> calls, const ArgumentNames& names,
                                        const EmitArgs& args);

}  // namespace tilefold

#pragma once

#include <memory>
#include <optional>

#include "backend/executable.h"
#include "graph/binding.h"
#include "kernel/program.h"
#include "tilefold/platform.h"

namespace tilefold::ascend {

/// Emits the graph and builds it for the model of the device. `program` gives only the layouts of the call's arrays.
std::unique_ptr<Executable> prepare(const Graph& graph, const Binding& binding, const Program& program,
                                    const Platform& platform, std::optional<int64_t> block_length);

}  // namespace tilefold::ascend

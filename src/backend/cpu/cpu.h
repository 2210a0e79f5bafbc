#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "backend/cpu/plan/kernel_tiling.h"
#include "backend/cpu/plan/row_pipeline.h"
#include "backend/executable.h"

namespace tilefold::cpu {

class CodeSource;

struct Resources {
  Platform platform;    ///< What tiles are sized for.
  int64_t threads = 1;  ///< The maximum that run, however many cores the platform has.
  std::optional<int64_t> block_length = {};
  const CodeSource* code = nullptr;
};

/// Finds or compiles the code for a problem that has outputs.
std::unique_ptr<Executable> prepare(const Problem& problem, const Tiling& tiling, const Resources& resources);

/// The same for a resident kernel, with a problem for each stage. It provides its own local buffers.
std::unique_ptr<Executable> prepare(const Program& program, const Kernel& kernel, std::span<const Problem> problems,
                                    const KernelTiling& tiling, const Resources& resources);

/// The same for the kernels of a pipeline, which provides the rows of its intermediates.
std::unique_ptr<Executable> prepare(const RowPipeline& pipeline, const Resources& resources);

}  // namespace tilefold::cpu

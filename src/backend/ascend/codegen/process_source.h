// Writes what a kernel does from start to end: which version runs, its stages in turn, and where its cores meet.

#pragma once

#include <string>
#include <vector>

#include "backend/ascend/plan/vector_program.h"
#include "backend/source/source_text.h"

namespace tilefold::ascend {

/// The names that the kernel's source has for things.
struct ProcessNames {
  /// "gm.xGm" for an input or an output, and "gm.workspace" for a temporary.
  std::string array(int64_t buffer) const;

  std::vector<std::string> arrays;
  std::vector<std::vector<std::string>> stages = {};  ///< Their structs, by version. A product has none.
};

/// The members of `Kernel<T>`. With `is_mixed` they include those for the cores of a mixed kernel.
void write_processes(TextWriter& out, const VectorProgram& program, const ProcessNames& names, bool is_mixed);

}  // namespace tilefold::ascend

#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/cuda/gpu.h"
#include "backend/cuda/job.h"
#include "backend/source/custom_source.h"

namespace tilefold::cuda {

/// An address within its buffer, or within the workspace.
inline int64_t offset_of(const Word& word) { return word.value.hint(); }

/// How each operand of each stage is reached, given the addresses. By default, every buffer is aligned.
std::vector<Access> accesses_of(const Job::Part& part, const std::function<int64_t(const Word&)>& address = offset_of);

/// The headers that every kernel includes.
SourceFiles kit_files();

/// The sources of the part's custom operations.
CustomSources bodies_of(const Job::Part& part);

/// The name of a launch's `__global__` function. `prefix` keeps the parts of one project apart.
std::string function_name(std::string_view prefix, const Job::Part& part, const Launch& launch);

/// The part's source: a namespace called `prefix`, with a `__global__` function for each launch.
std::string kernels_text(std::string_view prefix, const Job::Part& part, const std::vector<Access>& accesses);

/// The same source as a translation unit of its own.
Unit unit_of(const Job::Part& part, const std::vector<Access>& accesses);

}  // namespace tilefold::cuda

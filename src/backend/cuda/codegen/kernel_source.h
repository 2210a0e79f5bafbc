#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/cuda/gpu.h"
#include "backend/cuda/job.h"
#include "backend/source/custom_source.h"

namespace tilefold::cuda {

/// How each operand of each stage is reached, given the addresses. By default, every buffer is aligned.
std::vector<Access> accesses_of(const Job::Part& part,
                                const std::function<int64_t(const Word&)>& address = &Word::value);

/// The headers that every kernel includes.
SourceFiles kit_files();

/// The files that its kernels include besides.
CustomSources bodies_of(const Job::Part& part);

/// Begins with a prefix that tells one part's kernels from another's.
std::string function_name(std::string_view prefix, const Job::Part& part, const Launch& launch);

/// A namespace of that name, which has a kernel for each launch.
std::string kernels_text(std::string_view prefix, const Job::Part& part, const std::vector<Access>& accesses);

/// The same as a unit of its own.
Unit unit_of(const Job::Part& part, const std::vector<Access>& accesses);

}  // namespace tilefold::cuda

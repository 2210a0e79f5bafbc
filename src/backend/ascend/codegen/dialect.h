#pragma once

#include <string>
#include <vector>

#include "backend/source/source_text.h"

namespace tilefold::ascend {

/// Rewrites each `kernel<<<...>>>(...)`, which is all of Ascend C that a host compiler cannot parse. Every line keeps
/// its number.
SourceFiles with_host_launches(const SourceFiles& files);

/// Where a vector function has a loop that the device would run in software, or an array.
std::vector<std::string> vector_function_warnings(const SourceFiles& files);

}  // namespace tilefold::ascend

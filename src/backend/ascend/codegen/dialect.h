#pragma once

#include <string>
#include <vector>

#include "backend/source/source_text.h"

namespace tilefold::ascend {

/// Rewrites each `kernel<<<...>>>(...)`, the only Ascend C syntax that a host compiler cannot parse. Every line keeps
/// its number.
SourceFiles with_host_launches(const SourceFiles& files);

/// A warning for each array in a vector function, and for each loop there that cannot become a hardware loop.
std::vector<std::string> vector_function_warnings(const SourceFiles& files);

}  // namespace tilefold::ascend

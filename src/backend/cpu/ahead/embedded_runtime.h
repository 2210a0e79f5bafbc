#pragma once

#include <string_view>

namespace tilefold::cpu {

/// The bytes of the runtime's static library (cmake/standalone.cmake). Empty if this build has none.
std::string_view standalone_runtime();

}  // namespace tilefold::cpu

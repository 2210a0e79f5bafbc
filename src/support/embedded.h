#pragma once

#include <map>
#include <string_view>

namespace tilefold {

/// The files of this repository that emitted code is built with, by their paths in it. The build writes the definition.
const std::map<std::string_view, std::string_view>& embedded_files();

}  // namespace tilefold

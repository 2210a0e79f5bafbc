#pragma once

#include <map>
#include <string_view>

namespace tilefold {

/// The headers and templates that emitted projects need, by path in this repository. cmake/embed.cmake generates the
/// definition.
const std::map<std::string_view, std::string_view>& embedded_files();

}  // namespace tilefold

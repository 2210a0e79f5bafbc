#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tilefold/fuse.h"

namespace tilefold {

/// Runs one of the library's own formulas on arrays. `form` has all that `body` depends on besides its name.
std::vector<Array> library_call(std::string_view name, std::string_view form, const DynamicFused::Body& body,
                                const std::vector<Argument>& arguments, const std::optional<MutableView>& out);

}  // namespace tilefold

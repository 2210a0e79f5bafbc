#pragma once

#include <optional>
#include <string_view>

#include "tilefold/elementwise.h"

namespace tilefold {

/// By NumPy's name for it.
std::optional<Elementwise> elementwise_named(std::string_view name);

}  // namespace tilefold

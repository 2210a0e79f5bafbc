#pragma once

#include <string>
#include <string_view>

#include "graph/excerpt.h"

// How an excerpt of maps, reductions and scans travels to another process. Only the same version reads it.

namespace tilefold {

std::string to_bytes(const Excerpt& excerpt);
Excerpt excerpt_from(std::string_view bytes);

}  // namespace tilefold

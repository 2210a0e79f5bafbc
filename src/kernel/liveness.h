#pragma once

#include <cstdint>

#include "scalar/function.h"

namespace tilefold {

/// The most values that are alive at once, constants aside. A result never shares its operands' storage.
int64_t peak_live_values(const Function& function);

}  // namespace tilefold

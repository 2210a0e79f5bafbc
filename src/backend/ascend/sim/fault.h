#pragma once

#include "ascend_sim/machine.h"
#include "support/fail.h"
#include "tilefold/simulate.h"

namespace tilefold::ascend {

using ascend_sim::kBlockBytes;
using ascend_sim::kVectorBytes;
using ascend_sim::Pipe;
using ascend_sim::Poison;

template <class... Args>
void expect(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) fail<DeviceFault>(format, std::forward<Args>(args)...);
}

}  // namespace tilefold::ascend

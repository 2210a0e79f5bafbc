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

inline void expect_within(std::string_view field, int64_t value, int64_t least, int64_t most) {
  expect(value >= least && value <= most, "{} is {}; expected {} to {}", field, value, least, most);
}

}  // namespace tilefold::ascend

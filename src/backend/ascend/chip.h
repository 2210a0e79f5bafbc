#pragma once

#include <string_view>

#include "tilefold/platform.h"

namespace tilefold::ascend {

/// What emitted projects and the model must know of a generation of chips, by Huawei's names.
struct Chip {
  bool has_registers = true;
  int architecture = 0;     ///< The value of `__NPU_ARCH__`.
  std::string_view socs;    ///< The chips' names in an operator's definition, with spaces between.
  std::string_view folder;  ///< Where ops-nn keeps an operator's sources for them.
  std::string_view style;   ///< The folder of the kit that only they use.
};

inline constexpr Chip kAscend950 = {true, 3510, "ascend950", "arch35", "regbase"};
/// The 910C is `ascend910_93`.
inline constexpr Chip kAscend910B = {false, 2201, "ascend910b ascend910_93", "arch22", "membase"};

inline const Chip& chip_of(const Platform& platform) { return platform.has_registers ? kAscend950 : kAscend910B; }

}  // namespace tilefold::ascend

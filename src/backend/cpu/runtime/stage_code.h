// Compiled code is keyed on a stage's arithmetic and its loop form, never on a size: `move_mean(x, 20)` on 1000 rows
// and `move_mean(y, 50)` on 64 rows run the same code.

#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "backend/cpu/abi.h"
#include "backend/cpu/plan/form.h"

namespace tilefold::cpu {

using StageFunctions = std::variant<MapFunctions, FoldFunctions, ScatterFunctions, ScanFunctions, WindowFunctions>;
/// The code stays loaded for as long as the pointer lives.
using StageCode = std::shared_ptr<const StageFunctions>;

/// `Functions` must be those of the stage's kind.
template <class Functions>
std::shared_ptr<const Functions> functions_of(const StageCode& code) {
  return {code, &std::get<Functions>(*code)};
}

/// Leaves out all that the code does not depend on: the stage's name, shape, buffers and strides, the messages of its
/// checks, the length of a window and the number of groups.
std::string key_of(const Stage& stage, const LoopForm& form);

inline constexpr size_t kMaxStageFunctions = 4;
using FunctionAddresses = std::array<void*, kMaxStageFunctions>;

/// The functions that a module of this form defines.
std::vector<std::string_view> function_names(const LoopForm& form);
/// The addresses are in the order of those names.
StageFunctions functions_at(const FunctionAddresses& addresses, const LoopForm& form);

}  // namespace tilefold::cpu

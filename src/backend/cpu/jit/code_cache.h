#pragma once

#include <memory>
#include <variant>

#include "backend/cpu/abi.h"
#include "backend/cpu/plan/form.h"

// Finds compiled code in memory or on disk, or else compiles it. Code is keyed on the stage's arithmetic and its loop
// form, never on a size: `move_mean(x, 20)` on 1000 rows and `move_mean(y, 50)` on 64 rows run the same code.

namespace tilefold::cpu {

using StageFunctions = std::variant<MapFunctions, FoldFunctions, ScatterFunctions, ScanFunctions, WindowFunctions>;

/// The code stays loaded for as long as the pointer lives.
std::shared_ptr<const StageFunctions> find_or_compile(const Stage& stage, const LoopForm& form);

/// `Functions` must be those of the stage's kind.
template <class Functions>
std::shared_ptr<const Functions> code_for(const Stage& stage, const LoopForm& form) {
  const std::shared_ptr<const StageFunctions> code = find_or_compile(stage, form);
  return {code, &std::get<Functions>(*code)};
}

/// Empties the cache in memory and on disk. Code that a plan still holds stays valid.
void forget_code();

}  // namespace tilefold::cpu

#pragma once

#include <string>
#include <vector>

#include "backend/ascend/plan/vector_calls.h"

namespace tilefold::ascend {

/// Assignments such as `sum = sum(exp(x - max))`, for a comment. Conversions are left out.
std::vector<std::string> formula_lines(const StepFormula& formula);

/// The last lines of a call's formula, each after `marker`.
std::string comment_for(const VectorCall& call, std::string_view marker);

}  // namespace tilefold::ascend

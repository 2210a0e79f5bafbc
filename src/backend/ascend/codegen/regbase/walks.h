// The vector functions of a chain that must know which output each element belongs to: because it folds the elements,
// or reads a value for each output, or one that all outputs share. device/ascend/kit/regbase/sweeps.h calls them.
//
// In `(x * w).sum(1)`, the function for rows loads a vector of x and one of w, and adds their product to a register. At
// the end of a row it merges that register's lanes, and stores one value.

#pragma once

#include "backend/ascend/codegen/regbase/vector_draft.h"

namespace tilefold::ascend {

/// Each takes a pointer for each of the call's results and parameters, and then the sizes that the kit passes.
std::string walk_along_rows(const VectorCall& call);
std::string walk_down_columns(const VectorCall& call);

}  // namespace tilefold::ascend

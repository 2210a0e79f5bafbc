#pragma once

#include "backend/cpu/plan/form.h"

namespace tilefold::cpu {

/// The body of a pairwise fold, split by what each value depends on. In `float32(a) * float32(b)` for a product of
/// halves, one conversion is done for each element of `a` and one for each of `b`, and not both for every pair.
struct PairwiseBody {
  /// An operand belongs to the rows if its access has a step of 0, and otherwise to the columns.
  PairwiseBody(const Sweep& elements, const Accesses& accesses);

  Function of_column;  ///< (the sweep's sources) -> the values that every row shares
  Function of_row;     ///< (the sweep's sources) -> the values that every column shares
  /// (the sweep's sources, a column's values, a row's values) -> the body's results. Of the sources it reads only the
  /// scalars.
  Function of_pair;
};

}  // namespace tilefold::cpu

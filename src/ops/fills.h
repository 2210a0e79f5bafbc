#pragma once

#include "tilefold/series.h"

namespace tilefold {

struct Filled {
  Tensor values;
  Tensor is_gap;  ///< Where `values` means nothing.
};

/// As `fill_gaps`, for a dtype that has no NaN to mark its gaps with. If it `must_fill_all`, a gap that stays is an
/// error.
Filled fill_masked(const Tensor& x, const Tensor& is_gap, const BasicFillArgs<Tensor>& args, bool must_fill_all);

}  // namespace tilefold

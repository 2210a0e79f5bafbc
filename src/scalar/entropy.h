#pragma once

#include "scalar/builder.h"

/// Logarithms of probabilities and of odds, and the terms of entropies, with SciPy's names and special values.
namespace tilefold::maths {

Value logit(Value p);
Value log_expit(Value x);
Value xlogy(Value x, Value y);
Value xlog1py(Value x, Value y);
Value entr(Value x);
Value rel_entr(Value x, Value y);

}  // namespace tilefold::maths

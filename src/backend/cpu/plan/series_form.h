#pragma once

#include "backend/cpu/plan/form.h"

namespace tilefold::cpu {

// In both forms a vector lies across runs, which `lanes` leads from one to the next of, and operands that are dense
// along the runs are transposed.

Form choose_window_form(const Problem& problem, const Axis& lanes, const Target& target);
Form choose_keyed_form(const Problem& problem, const Axis& lanes, const Target& target);

}  // namespace tilefold::cpu

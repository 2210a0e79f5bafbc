#pragma once

#include <functional>

#include "algebra/reducer.h"
#include "scalar/builder.h"

// Helpers for writing a reducer, one pass at a time.
namespace tilefold {

/// The parameters of LeafPass::lift.
struct LiftParams {
  Value x;
  Values further;  ///< The element's scalars after the first, if it has several.
  Value step;
  Values carried;
};

/// The parameters of LeafPass::finish.
struct FinishParams {
  Value first;
  Value pitch;
  Value steps;
  Values carried;
  Values state;
};

void add_pass(Reducer& reducer, Monoid monoid, const std::function<Values(const LiftParams&)>& lift,
              const std::function<Values(const FinishParams&)>& finish);
void set_single(Reducer& reducer, const std::function<Values(Value x, Value position)>& state);

inline Values element_itself(const LiftParams& v) { return {v.x}; }

}  // namespace tilefold

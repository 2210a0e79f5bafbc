#pragma once

#include <functional>

#include "algebra/reducer.h"
#include "scalar/builder.h"

// The means to write a reducer, pass by pass.
namespace tilefold {

/// The parameters of LeafPass::lift.
struct Visit {
  Value x;
  Values further;  ///< The other scalars of the element.
  Value step;
  Values carried;
};

/// Those of LeafPass::finish.
struct Visited {
  Value first;
  Value pitch;
  Value steps;
  Values carried;
  Values state;
};

void add_pass(Reducer& reducer, Monoid monoid, const std::function<Values(const Visit&)>& lift,
              const std::function<Values(const Visited&)>& finish);
void set_single(Reducer& reducer, const std::function<Values(Value x, Value position)>& state);

inline Values element_itself(const Visit& v) { return {v.x}; }

}  // namespace tilefold

#pragma once

#include <memory>

#include "backend/executable.h"
#include "engine/settings.h"
#include "graph/signature.h"
#include "kernel/problem.h"

namespace tilefold {

/// A call as the planner sees it: no addresses, and no values of scalars.
struct Request {
  Signature signature;
  const Spec* x = nullptr;
  const Spec* where = nullptr;
  const Spec* unless = nullptr;
  const Spec* out = nullptr;  ///< Null if the result may be laid out as the kernel likes.
};

/// Points into `x` and `args`.
Request request_of(Reduction reduction, const Spec& x, const ReduceArgs& args);

/// A request bound to its kernel.
struct BoundRequest {
  Problem problem;
  Spec result;
};

/// Checks all that depends on extents and strides.
BoundRequest bind_request(const Request& request, const Settings& settings);

/// All that calls with one request share.
struct Plan {
  std::shared_ptr<const Kernel> kernel;
  std::unique_ptr<Executable> executable;  ///< Null if there are no outputs.
  Spec result;
};

/// From the plan cache, or else newly made.
std::shared_ptr<const Plan> plan_for(const Request& request);

}  // namespace tilefold

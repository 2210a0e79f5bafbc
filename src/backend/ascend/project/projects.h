#pragma once

#include "backend/ascend/codegen/operator.h"

namespace tilefold::ascend {

/// A direct-launch project: the kernels, their launch function, and a program that checks them against the formula.
SourceFiles direct_project(const Operator& op);

/// The same kernels, with the entry point of the ascend-sim back end in `request.cpp` instead of that program.
SourceFiles served_project(const Operator& op);

/// An operator for CANN's framework to call.
SourceFiles registered_project(const Operator& op);

}  // namespace tilefold::ascend

#pragma once

#include "backend/ascend/codegen/operator.h"

namespace tilefold::ascend {

/// The kernels, their tiling and their launch function, without the headers that they carry.
SourceFiles launchable_files(const Operator& op);

/// A direct-launch project: the kernels, their launch function, and a program that checks them against the formula.
SourceFiles direct_project(const Operator& op);

/// The same kernels, with the entry point of the ascend-sim back end in `request.cpp` instead of that program.
SourceFiles served_project(const Operator& op);

/// An operator for CANN's framework to call.
SourceFiles registered_project(const Operator& op);

/// An operator that gives the gradients of another's `targets`, from the cotangents of its `results`.
struct BackwardOperator {
  Operator op;
  std::vector<int64_t> results;
  std::vector<int64_t> targets;
};

/// A Python package that registers the operator with PyTorch.
SourceFiles torch_project(const Operator& op, const std::optional<BackwardOperator>& backward);

}  // namespace tilefold::ascend
